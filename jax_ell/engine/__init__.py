"""Schedules for evaluating T: every pair in tiles, or as few as an exact search needs."""
