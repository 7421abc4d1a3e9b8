"""CBCT volumes and their files. Each format's library is imported when such a file is met."""
