"""What calibration reads: tables of poses, points and forces, and PLUS configurations."""
