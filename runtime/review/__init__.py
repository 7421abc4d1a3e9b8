"""Looking back: replaying files through the daemon's step, and reading what it recorded."""
