"""The kinds of `fit`, each with its results and its `reweight`."""
