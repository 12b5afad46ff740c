"""Relabel a data set into a copy of it. Nothing here writes to the source, or touches Qt."""
