"""Images as arrays: resizing, derivatives, shifts and warps."""
