"""The search for an ℓ-estimate with too many parameters for a grid."""
