"""Choosing among nested families."""
