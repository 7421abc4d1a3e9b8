"""Live CBCT slices from ultrasound and probe force."""

__version__ = "0.1.0"
