"""Reading data files, and storing results."""
