from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from caffe_lite._ext.kernel import Kernel

class BoxCoder:
    def __init__(
        self, rotated: bool, plus: bool, weights: Sequence[float], angle_bounds: tuple[float, float], clip_angle: float
    ) -> None: ...

class TransformBoxes(Kernel):
    def __init__(self, coder: BoxCoder, apply_scale: bool) -> None: ...

class Propose(Kernel):
    def __init__(
        self, coder: BoxCoder, stride: float, min_size: float, threshold: float, considered: int, most: int
    ) -> None: ...

class Suppress(Kernel):
    def __init__(
        self,
        *,
        rotated: bool,
        plus: bool,
        score_threshold: float,
        threshold: float,
        limit: int,
        method: str,
        sigma: float,
        floor: float,
        first_column: int,
        shared_boxes: bool,
        first_label: int,
        top_k: int,
    ) -> None: ...

class Pyramid(Kernel):
    def __init__(
        self, collects: bool, levels: int = 0, canonical_index: int = 0, canonical_scale: float = 1, plus: bool = True
    ) -> None: ...

class Align(Kernel):
    allows_inverted: bool
    def __init__(self, channels_last: bool, scale: float, samples: int, aligned: bool) -> None: ...

class AlignUpright(Align): ...
class AlignRotated(Align): ...

class AlignGradient(Kernel):
    def __init__(self, forward: Align) -> None: ...

class PoolLargest(Kernel):
    def __init__(self, scale: float) -> None: ...

class PoolByPosition(Kernel):
    def __init__(self, scale: float) -> None: ...

class PoolLargestGradient(Kernel): ...
class PoolByPositionGradient(PoolByPosition): ...
class Integrate(Kernel): ...
class IntegrateGradient(Kernel): ...

class FindKeypoints(Kernel):
    def __init__(self, softmax: bool) -> None: ...

class SmoothL1(Kernel):
    def __init__(self, scale: float, backward: bool, beta: float) -> None: ...

class SelectedSmoothL1(SmoothL1): ...

class SigmoidFocal(Kernel):
    def __init__(self, scale: float, backward: bool, classes: int, alpha: float, gamma: float) -> None: ...

class SoftmaxFocal(SigmoidFocal): ...

class SigmoidEntropy(Kernel):
    def __init__(self, scale: float, backward: bool, normalizes: bool) -> None: ...

class LabelledRows(Kernel): ...
class LabelledRowsGradient(Kernel): ...

class UnpackPixels(Kernel):
    def __init__(self, noise: NDArray[Any]) -> None: ...

class PackPixels(Kernel): ...
