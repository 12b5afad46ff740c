"""A slide's result on disk: predictions, corrections and provenance."""
