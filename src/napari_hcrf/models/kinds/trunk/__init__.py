"""The trunk, which is the network of `gastric`."""
