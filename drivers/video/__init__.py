"""The scanner's screen, from a capture card, a pipe or a file."""
