"""Propose an outline from a reader's strokes: `features`, then `learning`, then the HCRF in `proposing`."""
