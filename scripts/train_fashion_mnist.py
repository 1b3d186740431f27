"""Trains examples/fashion_mnist with the original Caffe2, so that the example is a true Caffe2 model.

Usage, under a Python that has torch 1.10.2 and protobuf 3: python scripts/train_fashion_mnist.py DATA_FOLDER
DATA_FOLDER holds the data set's four .gz files.
"""

from __future__ import annotations

import gzip
import sys
from pathlib import Path

import numpy as np
from caffe2.python import brew, core, model_helper, optimizer, utils, workspace

DESTINATION = Path(__file__).parent.parent / "examples" / "fashion_mnist"
BATCH = 64
EPOCHS = 5
LABELS = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
SAMPLES = {"ankle_boot": 0, "pullover": 1, "trouser": 2, "sneaker": 9}  # places in the test set


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8, -1, header)

    return read("images-idx3", 16).reshape(-1, 1, 28, 28).astype(np.float32), read("labels-idx1", 8).astype(np.int32)


def add_layers(model: model_helper.ModelHelper) -> core.BlobReference:
    x = model.net.Scale("data", "scaled", scale=1 / 255)
    for layer, (before, after) in enumerate([(1, 16), (16, 32)], 1):
        x = brew.conv(model, x, f"conv{layer}", before, after, kernel=3, pad=1)
        x = brew.max_pool(model, x, f"pool{layer}", kernel=2, stride=2)
        x = brew.relu(model, x, f"relu{layer}")
    x = brew.fc(model, x, "fc1", 32 * 7 * 7, 48)
    return brew.fc(model, brew.relu(model, x, x), "fc2", 48, len(LABELS))


def train(images: np.ndarray, labels: np.ndarray) -> list[str]:
    """Leaves the weights in the workspace, and returns their names."""
    model = model_helper.ModelHelper("train", arg_scope={"use_cudnn": False})
    model.param_init_net.Proto().device_option.random_seed = 0
    _, loss = model.net.SoftmaxWithLoss([add_layers(model), "label"], ["softmax", "loss"])
    model.AddGradientOperators([loss])
    steps = len(images) // BATCH
    optimizer.build_adam(model, base_learning_rate=0.004, policy="step", stepsize=steps, gamma=0.5)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=["data", "label"])
    random = np.random.default_rng(0)
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(images)), steps):
            workspace.FeedBlob("data", images[batch])
            workspace.FeedBlob("label", labels[batch])
            workspace.RunNet(model.net)
        print("loss", workspace.FetchBlob("loss"), flush=True)
    return [str(name) for name in model.params]


def export(weights: list[str]) -> tuple[bytes, bytes]:
    """Like many zoo models, the init net also fills the input, which tells its shape."""
    init = core.Net("fashion_mnist_init")
    for name in weights:
        value = workspace.FetchBlob(name)
        init.GivenTensorFill([], name, arg=[utils.MakeArgument("values", value)], shape=value.shape)
    init.ConstantFill([], "data", shape=[1, 1, 28, 28])
    model = model_helper.ModelHelper("fashion_mnist", init_params=False, arg_scope={"use_cudnn": False})
    model.net.AddExternalOutput(model.net.Softmax(add_layers(model), "prob"))
    return init.Proto().SerializeToString(), model.net.Proto().SerializeToString()


def main(folder: Path) -> None:
    init, predict = export(train(*read_split(folder, "train")))
    (DESTINATION / "init_net.pb").write_bytes(init)
    (DESTINATION / "predict_net.pb").write_bytes(predict)
    (DESTINATION / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    images, labels = read_split(folder, "t10k")
    for name, index in SAMPLES.items():
        np.save(DESTINATION / f"{name}.npy", images[index : index + 1])
    predictor = workspace.Predictor(init, predict)
    found = np.concatenate([predictor.run([batch])[0].argmax(1) for batch in np.split(images, 100)])
    print(f"test accuracy {(found == labels).mean():.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
