"""Overlays, masks, outlines, reports and data sets; out and in."""
