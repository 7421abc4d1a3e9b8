"""One solver for each link. Each holds data out of its fit, and refuses poor data."""
