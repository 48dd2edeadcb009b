"""The recipes, one module a topic. Each module here is found by itself."""
