"""One training step: forward, backward and update. All engines start from the same weights and repeat one batch.

training_data.py has the sizes, training_nets.py the Caffe2 program and training_torch.py its PyTorch twin.
"""

from __future__ import annotations

import importlib
from functools import partial

from suites import TORCH, Cases, Work
from suites.training_data import BATCHES

CHECKED_STEPS = 3


def training(engine: str, model: str) -> Work:
    step = importlib.import_module("suites.training_torch" if engine == TORCH else "suites.training_nets").prepare(
        model
    )
    return Work(step, [step() for _ in range(CHECKED_STEPS)])


def cases(engine: str, threads: int) -> Cases:
    for model, batch in BATCHES.items():
        yield f"{model}, batch {batch}", partial(training, engine, model)
