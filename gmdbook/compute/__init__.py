"""What the kernels run on: vector instructions, threads, workers and progress bars."""
