"""Training and scoring Gaussian mixtures (chapters 4 and 7)."""
