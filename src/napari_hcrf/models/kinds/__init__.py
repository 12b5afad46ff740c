"""A folder for each kind of network: `spec.py`, which loads no torch, and `network.py`.

`description.NetworkSpec` is the table of them.
"""
