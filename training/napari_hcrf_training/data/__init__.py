"""Read and check data sets, and cut them into chips."""
