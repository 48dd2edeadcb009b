"""Learning from good images alone: which new ones are unlike them, and where."""
