"""The operators that ONNX and NumPy have and Caffe2 lacks: searches, scatters, running totals and the like."""
