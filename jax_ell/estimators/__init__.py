"""The public calls, each beside its result."""
