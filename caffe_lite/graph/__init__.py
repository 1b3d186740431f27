"""Reasoning about nets without running them: shape inference, the backward pass, and the Predictor's compiler."""
