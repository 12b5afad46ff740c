"""A folder for each kind of network."""
