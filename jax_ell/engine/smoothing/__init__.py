"""Smoothed estimators, which are roots of equations and so have derivatives."""
