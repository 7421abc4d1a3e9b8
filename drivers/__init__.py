"""Force, video and pose sources, recording and simulation."""
