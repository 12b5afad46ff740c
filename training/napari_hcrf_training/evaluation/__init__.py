"""Measure a model on labelled images, through the engine that users run."""
