"""Numerical building blocks that know nothing of distributions or losses."""
