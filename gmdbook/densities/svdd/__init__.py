"""Support vector data description, and the associative memory built on it."""
