"""Observers, and the nets, operators and Predictors that are their subjects."""
