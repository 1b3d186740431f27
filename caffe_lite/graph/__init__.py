"""Reasoning about nets without running them: shape inference, and the Predictor's compiler."""
