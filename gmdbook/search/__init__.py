"""The blocked search that joins references, a distance and a reduction."""
