"""Pictures for the book and the command line."""
