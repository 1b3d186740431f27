"""Gated recurrent units: `hidden_all, hidden_last = GRU(...)`, with the arguments of `rnn_cell.LSTM`."""

from functools import partial

from caffe_lite.python.cells.layers import GRUCell
from caffe_lite.python.rnn_cell import _LSTM

__all__ = ["GRU", "GRUCell"]

GRU = partial(_LSTM, GRUCell)
