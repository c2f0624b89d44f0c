"""Small made-up data sets, in the real layouts."""
