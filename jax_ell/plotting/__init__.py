"""Figures, from plain arrays. Matplotlib is imported on use."""
