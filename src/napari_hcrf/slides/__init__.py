"""Open any image as a lazy RGB pyramid with its pixel size, and find the tissue in it."""
