"""Recurrent layers: `hidden_all, hidden_last, cell_all, cell_last = LSTM(model, x, lengths, (h, c), 8, 32, "a")`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from caffe_lite.python import workspace
from caffe_lite.python.attention import AttentionType
from caffe_lite.python.cells.attending import (
    AttentionCell,
    LSTMWithAttention,
    LSTMWithAttentionCell,
    MILSTMWithAttentionCell,
)
from caffe_lite.python.cells.base import RNNCell
from caffe_lite.python.cells.cudnn import cudnn_LSTM
from caffe_lite.python.cells.layers import (
    BasicRNNCell,
    GetLSTMParamNames,
    LayerNormLSTMCell,
    LayerNormMILSTMCell,
    LSTMCell,
    LSTMInitializer,
    MILSTMCell,
)
from caffe_lite.python.cells.wrappers import DropoutCell, MultiRNNCell, MultiRNNCellInitializer, UnrolledCell
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName

__all__ = [
    "LSTM",
    "MILSTM",
    "AttentionCell",
    "AttentionType",
    "BasicRNN",
    "BasicRNNCell",
    "DropoutCell",
    "GetLSTMParamNames",
    "InitFromLSTMParams",
    "LSTMCell",
    "LSTMInitializer",
    "LSTMWithAttention",
    "LSTMWithAttentionCell",
    "LayerNormLSTM",
    "LayerNormLSTMCell",
    "LayerNormMILSTM",
    "LayerNormMILSTMCell",
    "MILSTMCell",
    "MILSTMWithAttentionCell",
    "MultiRNNCell",
    "MultiRNNCellInitializer",
    "RNNCell",
    "UnrolledCell",
    "cudnn_LSTM",
    "layered_LSTM",
]


def _LSTM(
    cell_class: Any,
    model: ModelHelper,
    input_blob: BlobName,
    seq_lengths: BlobName | None,
    initial_states: Sequence[BlobName] | None,
    dim_in: int,
    dim_out: int | Sequence[int],
    scope: str | None = None,
    outputs_with_grads: Iterable[int] = (0,),
    return_params: bool = False,
    memory_optimization: bool = False,
    forget_bias: float = 0.0,
    forward_only: bool = False,
    drop_states: bool = False,
    return_last_layer_only: bool = True,
    static_rnn_unroll_size: int | None = None,
    **cell_kwargs: Any,
) -> tuple[Any, ...]:
    """Runs a layer for each of `dim_out` over `input_blob` [T, N, dim_in]; gives each state's all and last steps.

    `seq_lengths` [N] may be None. `initial_states` holds every layer's, each [1, N, D]; with None they are learnt.
    `return_params` appends the names of a single layer's parameters. `static_rnn_unroll_size` is as UnrolledCell's `T`.
    """
    sizes = [dim_in, *(dim_out if isinstance(dim_out, Sequence) else [dim_out])]
    single = len(sizes) == 2
    if return_params and not single:
        raise AssertionError("return_params is for a single layer")
    cell_kwargs.update(forget_bias=forget_bias, memory_optimization=memory_optimization, drop_states=drop_states)
    cell_kwargs.update(name=scope if single else None, forward_only=forward_only)
    cells = [cell_class(input_size=below, hidden_size=size, **cell_kwargs) for below, size in pairwise(sizes)]
    cell: RNNCell = cells[0] if single else MultiRNNCell(cells, name=scope, forward_only=forward_only)
    last_layer = 2 * (len(cell.get_state_names()) - len(cells[-1].get_state_names()))
    if static_rnn_unroll_size is not None:
        cell = UnrolledCell(cell, static_rnn_unroll_size)
    wanted = [last_layer + at for at in outputs_with_grads]
    _, results = cell.apply_over_sequence(model, input_blob, seq_lengths, initial_states, wanted)
    found = tuple(results[last_layer if return_last_layer_only else 0 :])
    if return_params:
        return (*found, {"input": cells[0].get_input_params(), "recurrent": cells[0].get_recurrent_params()})
    return found


LSTM = partial(_LSTM, LSTMCell)
BasicRNN = partial(_LSTM, BasicRNNCell)
MILSTM = partial(_LSTM, MILSTMCell)
LayerNormLSTM = partial(_LSTM, LayerNormLSTMCell)
LayerNormMILSTM = partial(_LSTM, LayerNormMILSTMCell)


def layered_LSTM(
    model: ModelHelper,
    input_blob: BlobName,
    seq_lengths: BlobName | None,
    initial_states: Sequence[BlobName] | None,
    dim_in: int,
    dim_out: int | Sequence[int],
    scope: str,
    *args: Any,
    create_lstm: Callable[..., tuple[Any, ...]] = LSTM,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """A RecurrentNetwork for each layer, which starts from the last states of the one below. The rest is as in LSTM."""
    for layer, size in enumerate(dim_out if isinstance(dim_out, Sequence) else [dim_out]):
        if layer > 0:
            scope += f"_layer_{layer}"
        results = create_lstm(model, input_blob, seq_lengths, initial_states, dim_in, size, scope, *args, **kwargs)
        input_blob, initial_states, dim_in = results[0], (results[1], results[3]), size
    return results


def InitFromLSTMParams(
    lstm_pblobs: Mapping[str, Mapping[str, BlobName]], param_values: Mapping[str, Mapping[str, Any]]
) -> None:
    """Feeds the parameters that `return_params` named. `param_values["input"]["cell_w"]` is one part, and so on."""
    for side, values in param_values.items():
        for kind, parts in GetLSTMParamNames().items():
            blob = lstm_pblobs[side][kind]
            joined = np.concatenate([np.ravel(values[part]) for part in parts]).astype(np.float32)
            workspace.FeedBlob(blob, joined.reshape(workspace.FetchBlob(blob).shape))
