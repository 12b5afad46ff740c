"""What is drawn over the slide by Qt and not as a layer: the map, the ruler, fragments' numbers."""
