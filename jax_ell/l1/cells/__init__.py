"""Partitions of space, and the counts in their cells. Counting is exact, and is done on the host."""
