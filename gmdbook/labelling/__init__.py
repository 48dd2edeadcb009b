"""The labelling bench: a folder's images, suggested labels, and the table that they go to."""
