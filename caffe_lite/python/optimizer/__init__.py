"""Optimizers: `build_sgd(model, 0.1)` and its like add the updates of a model's parameters to its net."""

from caffe_lite.python.optimizer.adaptive import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    DecayAdagradOptimizer,
    FtrlOptimizer,
    RmsPropOptimizer,
    WngradOptimizer,
)
from caffe_lite.python.optimizer.base import AuxOptimizerParams, Optimizer, reset_optimizer_instance_count
from caffe_lite.python.optimizer.builders import (
    _build,
    add_weight_decay,
    build_adadelta,
    build_adagrad,
    build_adam,
    build_decay_adagrad,
    build_ftrl,
    build_multi_precision_sgd,
    build_rms_prop,
    build_sgd,
    build_wngrad,
    get_lr_injection,
    set_lr_injection,
)
from caffe_lite.python.optimizer.descent import MultiPrecisionSgdOptimizer, SgdOptimizer, WeightDecayBuilder
from caffe_lite.python.optimizer.periodic import Averages, accumulate_gradients, add_model_averaging, lookahead

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AuxOptimizerParams",
    "Averages",
    "DecayAdagradOptimizer",
    "FtrlOptimizer",
    "MultiPrecisionSgdOptimizer",
    "Optimizer",
    "RmsPropOptimizer",
    "SgdOptimizer",
    "WeightDecayBuilder",
    "WngradOptimizer",
    "_build",
    "accumulate_gradients",
    "add_model_averaging",
    "add_weight_decay",
    "build_adadelta",
    "build_adagrad",
    "build_adam",
    "build_decay_adagrad",
    "build_ftrl",
    "build_multi_precision_sgd",
    "build_rms_prop",
    "build_sgd",
    "build_wngrad",
    "get_lr_injection",
    "lookahead",
    "reset_optimizer_instance_count",
    "set_lr_injection",
]
