"""Everything compiled: tensors, the executor, the operators' loops and the C kernels under them."""

from importlib.util import find_spec

if find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        f"{__path__[0]} has no compiled extensions. If this is the source folder, start Python in another folder to "
        "use an installed caffe_lite, or build it in place with `pip install -e .`"
    )
