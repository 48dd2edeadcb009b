"""The distances, and the blocked search that every classifier shares."""
