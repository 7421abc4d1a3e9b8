"""Registration measures and peers."""
