"""`code_objects.py KIND ARCHITECTURE...`: the installed package has every GPU kernel, and calls no compiler for it."""

import re
import sys
from unittest import mock

from caffe_lite.gpu import kernels

kind, *architectures = sys.argv[1:]
sources = sorted(kernels.SOURCES.glob("*.cu"))
assert sources
with mock.patch.dict(kernels.COMPILERS, clear=True):
    for architecture in architectures:
        for source in sources:
            image = kernels.code_object(kind, architecture, source.stem)
            assert b"\x7fELF" in image and re.search(rf"{architecture}\b".encode(), image), (source, architecture)
print(f"{len(sources)} code objects for each of {', '.join(architectures)}")
