"""The two-sample and goodness-of-fit tests."""
