"""Recordings: MCAP files of the messages in `recording.proto`."""
