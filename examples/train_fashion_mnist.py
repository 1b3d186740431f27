"""Trains a small convolutional net on Fashion-MNIST, and exports it as a Caffe2 model.

It saves a checkpoint after each epoch, and resumes from the one in its output folder. Under `mpiexec -n N` the ranks
share each batch. The loss plot needs the `draw` extra.
"""

from __future__ import annotations

import argparse
import gzip
import importlib.util
import time
from pathlib import Path

import numpy as np
from rich.progress import Progress

from caffe_lite import distributed
from caffe_lite.python import brew, core, model_helper, optimizer, workspace
from caffe_lite.python.predictor import mobile_exporter

BATCH = 64
LABELS = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8, -1, header)

    return read("images-idx3", 16).reshape(-1, 1, 28, 28), read("labels-idx1", 8).astype(np.int32)


def add_layers(model: model_helper.ModelHelper) -> core.BlobReference:
    x = model.net.Scale("data", "scaled", scale=1 / 255)
    if model.init_params:
        model.net.StopGradient(x, x)
    for layer, (before, after) in enumerate([(1, 16), (16, 32)], 1):
        x = brew.conv(model, x, f"conv{layer}", before, after, kernel=3, pad=1)
        x = brew.max_pool(model, x, f"pool{layer}", kernel=2, stride=2)
        x = brew.relu(model, x, f"relu{layer}")
    x = brew.fc(model, x, "fc1", 32 * 7 * 7, 48)
    return brew.fc(model, brew.relu(model, x, x), "fc2", 48, len(LABELS))


def training_model(steps_per_epoch: int) -> model_helper.ModelHelper:
    model = model_helper.ModelHelper("train", arg_scope={"use_cudnn": False})
    _, loss = model.net.SoftmaxWithLoss([add_layers(model), "label"], ["softmax", "loss"])
    model.param_init_net.set_rand_seed(0)
    model.AddGradientOperators([loss])
    if distributed.launched:
        distributed.data_parallel(model)
    optimizer.build_adam(model, base_learning_rate=0.004, policy="step", stepsize=steps_per_epoch, gamma=0.5)
    return model


def run_checkpoint(kind: str, inputs: list[str], outputs: list[str], path: Path) -> None:
    workspace.RunOperatorOnce(
        core.CreateOperator(kind, inputs, outputs, db=str(path), db_type="minidb", absolute_path=1)
    )


def train(images: np.ndarray, labels: np.ndarray, epochs: int, checkpoint: Path, rank: int, ranks: int) -> np.ndarray:
    """Leaves the weights in the workspace, and returns this rank's loss at each step."""
    steps = len(images) // BATCH
    model = training_model(steps)
    workspace.RunNetOnce(model.param_init_net)
    state, losses = [*map(str, model.GetTrainingState()), "losses"], []
    if checkpoint.exists():
        run_checkpoint("Load", [], state, checkpoint)
        losses = list(workspace.FetchBlob("losses"))
    workspace.CreateNet(model.net, input_blobs=["data", "label"])

    with Progress(disable=rank > 0, transient=True) as progress:
        if losses and rank == 0:
            print(f"resuming from {checkpoint}, after epoch {len(losses) // steps}")
        bar = progress.add_task("training", total=epochs * steps, completed=len(losses))
        for epoch in range(len(losses) // steps, epochs):
            order = np.random.default_rng(epoch).permutation(len(images))
            for batch in order[: steps * BATCH].reshape(steps, BATCH):
                share = np.array_split(batch, ranks)[rank]
                workspace.FeedBlob("data", images[share].astype(np.float32))
                workspace.FeedBlob("label", labels[share])
                workspace.RunNet(model.net)
                losses.append(workspace.FetchBlob("loss"))
                progress.advance(bar)
            if rank == 0:
                workspace.FeedBlob("losses", np.array(losses))
                run_checkpoint("Save", state, [], checkpoint)
                print(f"epoch {epoch + 1}: loss {np.mean(losses[-steps:]):.4f}", flush=True)
    return np.array(losses)


def export(folder: Path) -> tuple[bytes, bytes]:
    """The init net ends with a stand-in for the input, which gets its true shape, as in the zoo's models."""
    model = model_helper.ModelHelper("fashion_mnist", init_params=False, arg_scope={"use_cudnn": False})
    model.net.AddExternalOutput(model.net.Softmax(add_layers(model), "prob"))
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    init_net.op[-1].CopyFrom(core.CreateOperator("ConstantFill", [], "data", shape=[1, 1, 28, 28]))
    init, predict = init_net.SerializeToString(), predict_net.SerializeToString()
    (folder / "init_net.pb").write_bytes(init)
    (folder / "predict_net.pb").write_bytes(predict)
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    return init, predict


def plot(losses: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    window = min(100, len(losses))
    figure = Figure(layout="tight")
    axes = figure.add_subplot(xlabel="step", ylabel="cross entropy", yscale="log", title="Fashion-MNIST training loss")
    axes.plot(losses, alpha=0.3, label="each batch")
    means = np.convolve(losses, np.ones(window) / window, "valid")
    axes.plot(np.arange(window - 1, len(losses)), means, label=f"mean of {window} batches")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_data = Path("/usr/share/datasets/fashion-mnist")
    parser.add_argument("--data", type=Path, default=default_data, help="the folder of the data set's four .gz files")
    parser.add_argument("--out", type=Path, default=Path("fashion_mnist_run"), help="the folder for all the results")
    parser.add_argument("--epochs", type=int, default=4, help="the number of epochs in all (default: 4)")
    options = parser.parse_args()
    rank, ranks = (distributed.rank(), distributed.size()) if distributed.launched else (0, 1)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        training, (test_images, test_labels) = read_split(options.data, "train"), read_split(options.data, "t10k")
    except (OSError, EOFError) as error:
        parser.error(f"{error}; install Debian's dataset-fashion-mnist, or give the files' folder with --data")
    if ranks > BATCH:
        parser.error(f"{ranks} ranks cannot share a batch of {BATCH}")

    started = time.perf_counter()
    options.out.mkdir(parents=True, exist_ok=True)
    losses = train(*training, options.epochs, options.out / "checkpoint.minidb", rank, ranks)
    if rank > 0:
        return
    predictor = workspace.Predictor(*export(options.out))
    batches = np.array_split(test_images.astype(np.float32), 100)
    found = np.concatenate([predictor.run([batch])[0].argmax(1) for batch in batches])
    print(f"test accuracy {(found == test_labels).mean():.2%} after {time.perf_counter() - started:.0f} s")
    if importlib.util.find_spec("matplotlib"):
        plot(losses, options.out / "loss.png")
    else:
        print("no loss plot, since matplotlib is not installed")
    print(f"the results are in {options.out}")


if __name__ == "__main__":
    main()
