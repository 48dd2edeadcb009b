"""The classifiers, and what wraps them: virtual data, combination and explanation."""
