"""Searches, scatters and running totals on tensors of any rank, as NumPy and ONNX have them."""
