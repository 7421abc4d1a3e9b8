"""One frame: check, track, reslice and warp. No I/O."""
