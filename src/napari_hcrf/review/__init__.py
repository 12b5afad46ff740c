"""What is known at each pixel and who says so, and what a reader can do about it. No Qt."""
