"""Descriptions of the tuned channels-last layers, which both the operators and the Predictor's passes work with."""
