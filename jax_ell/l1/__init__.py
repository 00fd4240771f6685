"""The L1 methods of Biau, Cadre, Devroye and Györfi."""
