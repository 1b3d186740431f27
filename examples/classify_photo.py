"""Labels a photo with ResNet-50, built as Caffe2 nets from the weights of timm/resnet50.a1_in1k.

Needs the `examples` extra. The first run downloads about 100 MB from the Hugging Face Hub.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import ImageOps
from safetensors.numpy import load_file

from caffe_lite.cli.photos import open_photo
from caffe_lite.python import core, workspace

BLOCKS = (3, 4, 6, 3)  # in each stage
SIZE, CROP = 224, 0.95
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
PREPROCESSING = {"size": SIZE, "crop_pct": CROP, "do_rescale": False, "image_mean": MEAN, "image_std": STD}


class ResNet50:
    """The two nets: `init` fills the weights, and `net` takes `data`, a batch of RGB images, to `prob`."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.init, self.net = core.Net("resnet50_init"), core.Net("resnet50")
        x = self.convolve(self.net.AddExternalInput("data"), "conv1", "bn1", stride=2)
        x = self.net.MaxPool(self.net.Relu(x, x), "pool1", kernel=3, stride=2, pad=1)
        for stage, count in enumerate(BLOCKS, 1):
            for block in range(count):
                x = self.bottleneck(x, f"layer{stage}.{block}", stride=2 if stage > 1 and block == 0 else 1)
        x = self.net.AveragePool(x, "features", global_pooling=1)
        x = self.net.FC([x, self.weight("fc.weight"), self.weight("fc.bias")], "logits")
        self.net.AddExternalOutput(self.net.Softmax(x, "prob"))

    def weight(self, name: str) -> core.BlobReference:
        return self.init.GivenTensorFill([], name, shape=self.weights[name].shape, values=self.weights[name])

    def convolve(self, x: core.BlobReference, conv: str, norm: str, stride: int = 1) -> core.BlobReference:
        """A convolution and its batch norm."""
        kernel = self.weights[f"{conv}.weight"].shape[-1]
        x = self.net.Conv([x, self.weight(f"{conv}.weight")], conv, kernel=kernel, stride=stride, pad=kernel // 2)
        statistics = [self.weight(f"{norm}.{part}") for part in ("weight", "bias", "running_mean", "running_var")]
        return self.net.SpatialBN([x, *statistics], norm, is_test=1)

    def bottleneck(self, x: core.BlobReference, name: str, stride: int) -> core.BlobReference:
        y = self.convolve(x, f"{name}.conv1", f"{name}.bn1")
        y = self.convolve(self.net.Relu(y, y), f"{name}.conv2", f"{name}.bn2", stride)
        y = self.convolve(self.net.Relu(y, y), f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.net.Relu(self.net.Sum([x, y], f"{name}.sum"), name)


def read_photo(path: Path) -> np.ndarray:
    photo = open_photo(path)
    outer = round(SIZE / CROP)
    start = (outer - SIZE) // 2
    pixels = np.asarray(ImageOps.fit(photo, (outer, outer)))[start : start + SIZE, start : start + SIZE]
    return ((pixels - MEAN) / STD).transpose(2, 0, 1)[None].astype(np.float32)


def class_names() -> list[str]:
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return [config["id2label"][str(index)] for index in range(1000)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="also write the model there, for `caffe-lite run`")
    options = parser.parse_args()
    try:
        photo = read_photo(options.photo)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    model = ResNet50(load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")))
    init_net, predict_net = model.init.Proto().SerializeToString(), model.net.Proto().SerializeToString()
    labels = class_names()
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        (options.save / "init_net.pb").write_bytes(init_net)
        (options.save / "predict_net.pb").write_bytes(predict_net)
        (options.save / "preprocessor_config.json").write_text(json.dumps(PREPROCESSING), encoding="utf-8")
        (options.save / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")

    scores = workspace.Predictor(init_net, predict_net).run({"data": photo})[0][0]
    for index in np.argsort(-scores)[:5]:
        print(f"{scores[index]:7.2%}  {labels[index]}")


if __name__ == "__main__":
    main()
