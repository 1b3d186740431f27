"""Layers that feed a net. Their tops become its inputs, which the caller gives as the layer would have."""

from __future__ import annotations

from caffe_lite.runtime.caffe.draft import ANY, Layer, need, translates


@translates("Input", bottoms=0, tops=ANY)
def declared(layer: Layer) -> None:
    shapes = [list(shape.dim) for shape in layer.definition.input_param.shape]
    need(len(shapes) in (0, 1, len(layer.tops)), "it needs one shape, or one for each top")
    for at, name in enumerate(layer.tops):
        layer.draft.add_input(name, shapes[at % len(shapes)] if shapes else None)


@translates("Data", "ImageData", "WindowData", "MemoryData", bottoms=0, tops=range(1, 3))
def images(layer: Layer) -> None:
    p = layer.definition.memory_data_param
    layer.draft.add_input(layer.top, [p.batch_size, p.channels, p.height, p.width] if p.batch_size else None, 4)
    for name in layer.tops[1:]:
        layer.draft.add_input(name, [p.batch_size] if p.batch_size else None, 1)


@translates("HDF5Data", bottoms=0, tops=ANY)
def arrays(layer: Layer) -> None:
    for name in layer.tops:
        layer.draft.add_input(name, None)


@translates("Silence", bottoms=ANY, tops=0)
def silence(layer: Layer) -> None:
    """It only keeps its bottoms from being outputs."""
