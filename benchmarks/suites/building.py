"""Building a net in Python, differentiating it, and making it ready to run."""

from __future__ import annotations

from functools import partial

from caffe2.python import workspace

from suites import Cases, Work, training_nets


def forward(name: str) -> Work:
    return Work(partial(training_nets.forward, name))


def backward(name: str) -> Work:
    models = []
    return Work(
        lambda: models.pop().AddGradientOperators(["loss"]), reset=lambda: models.append(training_nets.forward(name))
    )


def whole(name: str) -> Work:
    return Work(partial(training_nets.trainer, name))


def first_step(name: str) -> Work:
    return Work(lambda: training_nets.prepare(name)(), reset=workspace.ResetWorkspace)


def cases(engine: str, threads: int) -> Cases:
    for name in training_nets.MODELS:
        yield f"{name}: forward net", partial(forward, name)
        yield f"{name}: gradients", partial(backward, name)
        yield f"{name}: with gradients and optimizer", partial(whole, name)
    yield "lenet: from nothing to the first step's loss", partial(first_step, "lenet")
