"""A simulated patient with known truth."""
