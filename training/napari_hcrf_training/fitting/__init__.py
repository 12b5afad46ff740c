"""Train the networks, then fit the numbers that join them."""
