"""A file for each way of storing pixels, behind `Source`."""
