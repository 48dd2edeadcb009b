"""Reading image files, folders and label tables."""
