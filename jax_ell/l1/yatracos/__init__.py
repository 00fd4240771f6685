"""The minimum distance estimate."""
