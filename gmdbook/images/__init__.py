"""Images as arrays: checking, reading, resizing, derivatives, shifts and warps."""
