"""Operators on sequences of time steps: recurrent cells, packing, masks and CTC decoders."""
