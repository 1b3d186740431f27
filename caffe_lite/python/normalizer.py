"""A choice of normalization with its settings. Calling one asks a model of layers, which you supply, to add it."""

from __future__ import annotations

from typing import Any


class Normalizer:
    def __call__(self, net: Any, param: Any) -> Any:
        return self._run(net, param)

    def _run(self, net: Any, param: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _run")


class BatchNormalizer(Normalizer):
    """Calls the model's `BatchNormalization` with these keywords."""

    def __init__(self, momentum: float, scale_init_value: float = 1.0) -> None:
        self._settings = {"momentum": float(momentum), "scale_init_value": float(scale_init_value)}

    def _run(self, net: Any, param: Any) -> Any:
        return net.BatchNormalization(param, **self._settings)


class LayerNormalizer(Normalizer):
    """Calls the model's `LayerNormalization` with these keywords."""

    def __init__(self, epsilon: float, use_layer_norm_op: bool = True, scale_init_value: float = 1.0) -> None:
        self._settings = {"epsilon": float(epsilon), "scale_init_value": float(scale_init_value)}
        self._settings["use_layer_norm_op"] = use_layer_norm_op

    def _run(self, net: Any, param: Any) -> Any:
        return net.LayerNormalization(param, **self._settings)
