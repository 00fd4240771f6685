"""The minimax search over a continuous model."""
