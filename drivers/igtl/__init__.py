"""OpenIGTLink: poses in, and the updated slice out."""
