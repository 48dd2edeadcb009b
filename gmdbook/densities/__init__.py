"""Ways to produce references: kernels, mixtures, discriminative training and SVDD."""
