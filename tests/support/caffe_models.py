"""Small Caffe models, written from layers' text and arrays."""

import numpy as np
import pytest

from caffe_lite.proto.caffe_pb2 import NetParameter


def layer(kind, settings="", bottoms="x", tops="y", name=None):
    blobs = [f'bottom: "{each}"' for each in bottoms.split()] + [f'top: "{each}"' for each in tops.split()]
    return f'layer {{ name: "{name or tops}" type: "{kind}" {" ".join(blobs)} {settings} }}\n'


def inputs(**arrays):
    shapes = {name: " ".join(f"dim: {size}" for size in np.shape(array)) for name, array in arrays.items()}
    return "".join(f'input: "{name}" input_shape {{ {shape} }}\n' for name, shape in shapes.items())


def trained(**blobs):
    """A caffemodel's message, given the arrays of each layer."""
    net = NetParameter(name="trained")
    for name, arrays in blobs.items():
        stored = [{"shape": {"dim": np.shape(array)}, "data": np.ravel(array).tolist()} for array in arrays]
        net.layer.add(name=name, blobs=stored)
    return net


def write(folder, text, **blobs):
    (folder / "deploy.prototxt").write_text(text)
    (folder / "weights.caffemodel").write_bytes(trained(**blobs).SerializeToString())
    return folder / "deploy.prototxt", folder / "weights.caffemodel"


def run_opencv(files, fed):
    """The outputs of the last layer. It skips the test without OpenCV 4."""
    cv2 = pytest.importorskip("cv2")
    if not hasattr(cv2.dnn, "readNetFromCaffe"):
        pytest.skip("this OpenCV reads no Caffe models")
    net = cv2.dnn.readNetFromCaffe(*map(str, files))
    for name, array in fed.items():
        net.setInput(array, name)
    return net.forwardAndRetrieve([net.getLayerNames()[-1]])[0]
