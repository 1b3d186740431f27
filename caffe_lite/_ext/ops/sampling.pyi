from caffe_lite._ext.kernel import Kernel
from caffe_lite.ops.sampling.bilateral import Slicer
from caffe_lite.ops.sampling.grids import Sampler

class Sample(Kernel):
    def __init__(self, sampler: Sampler, planar_input: bool = False, planar_output: bool = False) -> None: ...

class Spread(Sample): ...

class Slice(Kernel):
    def __init__(self, slicer: Slicer) -> None: ...
