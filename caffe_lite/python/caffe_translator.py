"""Translates a Caffe model to Caffe2's nets: `python -m caffe_lite.python.caffe_translator PROTOTXT CAFFEMODEL`.

`caffe_lite.load` opens such a model without this step. The messages are in `caffe_lite.proto.caffe_pb2`, and those of
an installed Caffe or one of its forks will do too.
"""

from __future__ import annotations

import argparse
import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf import text_format

from caffe_lite.graph.inference import infer_net
from caffe_lite.ops import Spec
from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import INT64, Array
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto import caffe2_pb2, caffe_pb2
from caffe_lite.proto.arguments import add_numbers, make_argument, make_operator
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.python.utils import Caffe2TensorToNumpyArray, NumpyArrayToCaffe2Tensor
from caffe_lite.runtime.caffe.definition import read_definition
from caffe_lite.runtime.caffe.draft import Draft, Layer, need
from caffe_lite.runtime.caffe.model import fill_of, nets_of, read_files
from caffe_lite.runtime.caffe.translation import translate, translate_layer
from caffe_lite.runtime.caffe.weights import read_weights

Translator = TypeVar("Translator", bound=Callable[..., Any])
Translated = tuple[list[caffe2_pb2.OperatorDef], list[caffe2_pb2.TensorProto]]


class TranslatorRegistry:
    """A program's own translators, which come before those that are built in."""

    registry_: dict[str, Callable[..., Any]] = {}

    @classmethod
    def Register(cls, op_name: str) -> Callable[[Translator], Translator]:
        """For a function of (layer, blobs, is_test, **kwargs) that gives operators and a list of TensorProtos.

        The keywords are the `net` and the `net_params` so far, and `input_dims`.
        """

        def register(function: Translator) -> Translator:
            cls.registry_[op_name] = function
            return function

        return register

    @classmethod
    def TranslateLayer(cls, layer: Any, pretrained_blobs: Sequence[Array], is_test: bool, **kwargs: Any) -> Translated:
        """One layer by itself. A built-in translator gives its bottoms as many axes as `input_dims`, or four."""
        if layer.type in cls.registry_:
            operators, params = cls.registry_[layer.type](layer, list(pretrained_blobs), is_test, **kwargs)
            return [operators] if isinstance(operators, caffe2_pb2.OperatorDef) else list(operators or ()), params
        listed = read_definition(f"layer {{ {text_format.MessageToString(layer)} }}").layers[0]
        draft = Draft("", [*layer.bottom, *layer.top], is_test)
        for name in layer.bottom:
            draft.add_input(name, kwargs.get("input_dims") or None, 4)
        translate_layer(Layer(draft, listed.layer, pretrained_blobs), listed.unknown)
        return list(draft.net.op), list(_caught_up(caffe2_pb2.TensorProtos(), draft).protos)

    @classmethod
    def TranslateModel(
        cls,
        caffe_net: Any,
        pretrained_net: Any,
        is_test: bool = False,
        net_state: Any = None,
        remove_legacy_pad: bool = False,
        input_dims: Sequence[int] | None = None,
    ) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.TensorProtos]:
        """The net and its parameters, given the NetParameters of a .prototxt and a .caffemodel.

        `net_state` chooses the layers, by default those of the phase TEST. `remove_legacy_pad` spells out the pools'
        rounding as padding, which makes the net right only for an input of `input_dims`, or of its declared shape.
        """
        definition = read_definition(_text_of(caffe_net))
        state = caffe_pb2.NetState.FromString(b"" if net_state is None else net_state.SerializeToString())
        # A program's translator may read a fork's fields, which only the program's own messages have.
        layers = list(caffe_net.layer) or [listed.layer for listed in definition.layers]
        params = caffe2_pb2.TensorProtos()
        draft = translate(
            definition,
            read_weights(pretrained_net.SerializeToString()),
            is_test=is_test,
            state=state,
            first_shape=input_dims or None,
            own_rules=dict.fromkeys(cls.registry_, partial(cls._apply_own, layers, params, input_dims)),
        )
        if remove_legacy_pad:
            _remove_legacy_pad(draft, input_dims)
        return draft.net, _caught_up(params, draft)

    @classmethod
    def _apply_own(
        cls,
        layers: Sequence[Any],
        so_far: caffe2_pb2.TensorProtos,
        input_dims: Sequence[int] | None,
        layer: Layer,
        index: int,
    ) -> None:
        draft = layer.draft
        dims = input_dims or next(iter(draft.inputs.values()), None) or []
        context = {"net": draft.net, "net_params": _caught_up(so_far, draft), "input_dims": dims}
        operators, params = cls.TranslateLayer(layers[index], layer.trained, draft.is_test, **context)
        need(draft.weights.keys().isdisjoint(param.name for param in params), "another layer has its parameter's name")
        draft.net.op.extend(operators)
        draft.weights.update((param.name, Caffe2TensorToNumpyArray(param)) for param in params)
        draft.names.taken.update(draft.weights, (name for operator in operators for name in operator.output))
        layer.top_rank = _ranks(draft, input_dims).get(layer.top) if layer.tops else None


TranslateModel = TranslatorRegistry.TranslateModel


def _text_of(caffe_net: Any) -> str:
    """Forks agree on their fields' names, but not on the numbers. Any weights are left out."""
    bare = copy.deepcopy(caffe_net)
    for layer in (*bare.layer, *bare.layers):
        layer.ClearField("blobs")
    return text_format.MessageToString(bare)


def _caught_up(params: caffe2_pb2.TensorProtos, draft: Draft) -> caffe2_pb2.TensorProtos:
    """The parameters, with the weights that the draft has gained since."""
    for name, weight in list(draft.weights.items())[len(params.protos) :]:
        params.protos.append(NumpyArrayToCaffe2Tensor(weight, name))
    return params


def _given_specs(draft: Draft, input_dims: Sequence[int] | None) -> dict[str, Spec]:
    shapes = dict(draft.inputs)
    if input_dims and shapes:
        shapes[next(iter(shapes))] = input_dims
    inputs = {name: Spec(list(shape), name=name) for name, shape in shapes.items() if shape is not None}
    sizes = {name: Spec.of(tensor_of(w, "cpu"), name) for name, w in draft.weights.items() if w.dtype == INT64}
    return inputs | {name: Spec(w.shape, w.dtype, name) for name, w in draft.weights.items()} | sizes


def _ranks(draft: Draft, input_dims: Sequence[int] | None) -> dict[str, int]:
    """Those that follow from the inputs' shapes."""
    specs = _given_specs(draft, input_dims)
    for _ in infer_net(draft.net, specs):
        pass
    return {name: spec.rank for name, spec in specs.items() if spec.known}


def _remove_legacy_pad(draft: Draft, input_dims: Sequence[int] | None) -> None:
    for inferred in infer_net(draft.net, _given_specs(draft, input_dims)):
        definition, x = inferred.place.definition, inferred.inputs[0] if inferred.inputs else None
        rounds = any(given.name == "legacy_pad" and given.i >= LegacyPad.CAFFE_POOLING for given in definition.arg)
        if definition.type not in ("MaxPool", "AveragePool") or not rounds:
            continue
        if x is None or inferred.error:
            raise ValueError(f"remove_legacy_pad needs the shape of what {inferred.place} reads: give input_dims")
        pool: Any = registry.create(definition)
        axes = pool.window(x)
        after = [max(0, axis.reach - axis.size - axis.before) for axis in axes]
        for index in reversed(range(len(definition.arg))):
            if definition.arg[index].name in ("legacy_pad", "pads"):
                del definition.arg[index]
        AddArgument(definition, "pads", [axis.before for axis in axes] + after)


def ConvertTensorProtosToInitNet(net_params: caffe2_pb2.TensorProtos, input_name: str) -> caffe2_pb2.NetDef:
    """A net that fills the parameters, and a stand-in for the input."""
    net = caffe2_pb2.NetDef()
    for param in net_params.protos:
        values = Caffe2TensorToNumpyArray(param)
        net.op.append(fill_of(param.name, values))
        add_numbers(net.op[-1].arg.add(name="values"), values)
    net.op.append(make_operator("ConstantFill", [], [input_name], {"shape": [1]}))
    return net


def BaseTranslate(layer: Any, caffe2_type: str) -> caffe2_pb2.OperatorDef:
    """An operator from the layer's bottoms to its tops."""
    return make_operator(caffe2_type, layer.bottom, layer.top)


def AddArgument(op: caffe2_pb2.OperatorDef, key: str, value: object) -> None:
    op.arg.append(make_argument(key, value))


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description="Writes a Caffe model as an init net and a predict net.")
    parser.add_argument("prototxt", type=Path)
    parser.add_argument("caffemodel", type=Path)
    parser.add_argument("--init_net", default="init_net.pb", metavar="FILE")
    parser.add_argument("--predict_net", default="predict_net.pb", metavar="FILE", help="also written as text, FILEtxt")
    parser.add_argument("--remove_legacy_pad", action="store_true", help="spell out the pools' rounding as padding")
    parser.add_argument("--input_dims", type=int, nargs="+", metavar="SIZE", help="the first input's shape")
    options = parser.parse_args(arguments)
    try:
        draft = translate(*read_files(options.prototxt, options.caffemodel), first_shape=options.input_dims)
        if options.remove_legacy_pad:
            _remove_legacy_pad(draft, options.input_dims)
        init, net = nets_of(draft)
        files = {options.init_net: init.joined().SerializeToString(), options.predict_net: net.SerializeToString()}
        for path, contents in (files | {options.predict_net + "txt": str(net).encode()}).items():
            with atomic_write(path) as file:
                file.write(contents)
    except (OSError, ValueError) as error:
        sys.exit(f"caffe_translator: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
