"""What compiled loops run on: vector instructions, threads, workers and progress bars."""
