"""`livecbct calibrate`: files in, a solver, then a report, a plot and the calibration file."""
