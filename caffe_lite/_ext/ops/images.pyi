from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def crop_scaled(
    image: NDArray[np.uint8], height: int, width: int, top: int, left: int, mirror: bool, out: NDArray[np.float32]
) -> None: ...
def jitter(image: NDArray[np.float32], saturation: float, contrast: float, brightness: float) -> None: ...
def normalize(image: NDArray[np.float32], means: Sequence[float], deviations: Sequence[float]) -> None: ...
