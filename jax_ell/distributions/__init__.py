"""Families of distributions, and the integrals that the losses need of them."""
