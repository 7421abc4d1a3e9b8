"""Real clips, simulated pairs, and what is derived from them. No PyTorch."""
