"""A rule for each type of layer, by family."""
