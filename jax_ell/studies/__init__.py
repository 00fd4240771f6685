"""How estimators respond to contamination."""
