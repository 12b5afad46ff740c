"""Networks, the model folder, devices, and the shipped weights."""
