"""Estimates of a density that assume no family."""
