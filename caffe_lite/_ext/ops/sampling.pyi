from typing import NamedTuple

from caffe_lite._ext.kernel import Kernel

class Sample(Kernel):
    def __init__(self, sampler: NamedTuple, planar_input: bool = False, planar_output: bool = False) -> None: ...

class Spread(Sample): ...

class Slice(Kernel):
    def __init__(self, slicer: NamedTuple) -> None: ...
