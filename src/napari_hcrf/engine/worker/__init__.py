"""The process that runs the networks for a window, and the window's end of it."""
