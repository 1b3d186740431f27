"""Layers of image networks, at the sizes that they have in ResNet-like models. The batch grows with the scale."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)

    def floats(*shape: int) -> np.ndarray:
        return rng.random(shape, np.float32)

    def image(order: str, channels: int, *sizes: int, batch: int = 1) -> np.ndarray:
        return floats(batch * scale, *((channels, *sizes) if order == "NCHW" else (*sizes, channels)))

    for order in ("NCHW", "NHWC"):
        for mode, outputs in (("test", 1), ("training", 5)):
            inputs = [image(order, 128, 28, 28, batch=4), *(floats(128) for _ in range(4))]
            yield f"SpatialBN {mode} {order}", "SpatialBN", inputs, outputs, {"is_test": outputs == 1, "order": order}
        window = {"kernel": 3, "pad": 1, "order": order}
        yield f"Im2Col {order}", "Im2Col", [image(order, 64, 28, 28)], 1, window
        yield f"Col2Im {order}", "Col2Im", [image(order, 64 * 9, 28, 28), image(order, 64, 28, 28)], 1, window
    for kind, order in (("NCHW2NHWC", "NCHW"), ("NHWC2NCHW", "NHWC")):
        yield f"{kind} features", kind, [image(order, 64, 56, 56)], 1, {}
        yield f"{kind} photo", kind, [image(order, 3, 224, 224)], 1, {}
    yield "HardSigmoid", "HardSigmoid", [image("NCHW", 64, 56, 56)], 1, {}
    yield "Normalize rows", "Normalize", [floats(1024 * scale, 128)], 1, {}
    yield "Normalize channels", "Normalize", [image("NCHW", 256, 38, 38)], 1, {"axis": 1}
