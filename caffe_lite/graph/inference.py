"""Shapes and dtypes of a net's blobs, without running it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from caffe_lite.ops import Spec, registry
from caffe_lite.ops.binding import Place
from caffe_lite.ops.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2


def infer_specs(nets: Iterable[caffe2_pb2.NetDef], given: Mapping[str, Spec]) -> dict[str, Spec]:
    """Each blob's Spec after the last net. Blobs whose shapes depend on data that isn't given are left out."""
    specs = dict(given)
    for net in nets:
        for index, definition in enumerate(net.op):
            outputs: list[Spec] = []
            if all(name in specs for name in definition.input) and registry.find(definition.type):
                with Place(definition, net.name, index).blamed():
                    try:
                        outputs = registry.create(definition).infer_all([specs[name] for name in definition.input])
                    except ValueNotKnownError:
                        outputs = []
            for name in definition.output:
                specs.pop(name, None)
            specs.update({spec.name: spec for spec in outputs if spec.known})
    return specs
