"""An LSTM stack as cuDNN's one operator, with one parameter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from caffe_lite.python.cells.layers import GetLSTMParamNames
from caffe_lite.python.helpers.layers import parameter
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.parameter_info import ParameterTags
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName
from caffe_lite.python.scope import NameScope

_OUTPUTS = ["lstm_output", "lstm_hidden_output", "lstm_cell_output", "lstm_rnn_scratch", "lstm_dropout_states"]


def cudnn_LSTM(
    model: ModelHelper,
    input_blob: BlobName,
    initial_states: Sequence[BlobName],
    dim_in: int,
    dim_out: int,
    scope: str,
    recurrent_params: Mapping[str, BlobName] | None = None,
    input_params: Mapping[str, BlobName] | None = None,
    num_layers: int = 1,
    return_params: bool = False,
) -> tuple[Any, ...]:
    """Runs Recurrent over `input_blob` [T, N, dim_in]. Gives the output, and the last hidden state and cell.

    The states are [num_layers, N, dim_out]. The parameter `<scope>/lstm_weight` starts uniform from 0 to 1, except for
    the parts that `input_params` and `recurrent_params` give blobs for, under the names of `GetLSTMParamNames`.
    `return_params` appends a net that extracts all parts, with their blobs as `[side][part][layer]`. Blobs that are
    given as strings are looked for under `scope`.
    """
    parts = [part for names in GetLSTMParamNames().values() for part in names]
    given = {"input": input_params or {}, "recurrent": recurrent_params or {}}
    if unknown := {*given["input"], *given["recurrent"]}.difference(parts):
        raise ValueError(f"an LSTM has no parts {sorted(unknown)}; it has {parts}")
    stack = {"hidden_size": dim_out, "num_layers": num_layers, "rnn_mode": "lstm", "input_mode": "linear"}
    stack["engine"] = "CUDNN"
    size = 4 * dim_out * (dim_in + (num_layers - 1) * dim_out + num_layers * (dim_out + 2))
    init_net, extractor = model.param_init_net, Net("lstm_param_extractor")
    with NameScope(scope or ""):
        weights = parameter(model, "lstm_weight", [size], ParameterTags.WEIGHT, ("UniformFill", {}))

        def on_part(net: Net, op_type: str, inputs: list[Any], output: BlobName, **place: Any) -> Any:
            like_input = net.ConstantFill([], "lstm_input_shape", shape=[1, 1, dim_in])
            return getattr(net, op_type)([like_input, weights, *inputs], output, **place, **stack)

        extracted: dict[str, dict[str, dict[int, Any]]] = {side: {part: {} for part in parts} for side in given}
        for side, part, layer in product(given, parts, range(num_layers)):
            place = {"input_type": side, "param_type": part, "layer": layer}
            if part in given[side] and model.init_params:
                on_part(init_net, "RecurrentParamSet", [given[side][part]], weights, **place)
            if return_params:
                name = f"lstm_{side}_{part}_{layer}"
                extracted[side][part][layer] = on_part(extractor, "RecurrentParamGet", [], name, **place)
        results = model.net.Recurrent([input_blob, *initial_states, weights], _OUTPUTS, **stack)[:3]
    return (*results, (extractor, extracted)) if return_params else tuple(results)
