"""The distances: immutable values, their metrics and their compiled loops."""
