"""Find the tissue on a slide, and judge whether it is fit for a model."""
