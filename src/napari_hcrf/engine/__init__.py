"""Plan tiles, run them, and write them to the store."""
