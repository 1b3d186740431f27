"""The peak memory of a process that trains ResNet-50, with and without `memonger`.

It exits with 1 unless sharing takes a third off the peak and leaves every bit of the gradients as it was.
"""

from __future__ import annotations

import argparse
import hashlib
import multiprocessing
import resource
import sys
import time

import numpy as np

from caffe_lite.python import memonger, model_helper, optimizer, workspace
from caffe_lite.python.models import resnet

VARIANTS = ("plain", "gradients", "activations too")


def train(variant: str, batch: int, steps: int) -> tuple[float, float, str]:
    """The peak in MiB, the last step's seconds, and a digest of its gradients."""
    model = model_helper.ModelHelper("train")
    _, loss = resnet.create_resnet50(model, "data", 3, 1000, label="label", no_bias=1)
    model.AddGradientOperators([loss])
    optimizer.build_sgd(model, 0.01, momentum=0.9)
    gradients, net = list(model.param_to_grad.values()), model.net
    if variant != "plain":
        net = memonger.share_grad_blobs(net, [loss], gradients, "", share_activations=variant == "activations too")
    random = np.random.default_rng(0)
    workspace.FeedBlob("data", random.random((batch, 3, 224, 224), np.float32))
    workspace.FeedBlob("label", random.integers(1000, size=batch, dtype=np.int32))
    model.param_init_net.set_rand_seed(0)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(net)
    for _ in range(steps):
        start = time.perf_counter()
        workspace.RunNet(net)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    digest = hashlib.sha256()
    for gradient in gradients:
        digest.update(workspace.FetchBlob(gradient))
    return peak, seconds, digest.hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = [pool.apply(train, (variant, options.batch, options.steps)) for variant in VARIANTS]
    (whole, _, expected), passed = results[0], True
    for variant, (peak, seconds, digest) in zip(VARIANTS, results):
        verdict = "the same gradients" if digest == expected else "OTHER GRADIENTS"
        print(f"{variant:16} {peak:6.0f} MiB ({peak / whole:4.0%})  {seconds:5.2f} s a step  {verdict}")
        passed &= digest == expected and (variant == "plain" or peak <= whole * 2 / 3)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
