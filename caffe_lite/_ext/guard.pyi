from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor

_Pairs = list[tuple[Blob, Tensor]]

class Guard:
    def __init__(self, written: _Pairs, read: _Pairs, watched: _Pairs) -> None: ...
    def holds(self) -> bool: ...
