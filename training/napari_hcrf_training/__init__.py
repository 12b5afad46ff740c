"""Train and evaluate models for napari-hcrf."""
