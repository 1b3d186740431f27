"""Readers and writers of batches, which `pipeline.pipe` connects."""

from caffe_lite.python.dataio.base import Pipe, PipedReaderBuilder, Reader, ReaderBuilder, Writer
from caffe_lite.python.dataio.composite import CompositeReader, CompositeReaderBuilder
from caffe_lite.python.dataio.limits import (
    CounterReader,
    CountUntil,
    ReaderWithDelay,
    ReaderWithLimit,
    ReaderWithLimitBase,
    ReaderWithTimeLimit,
)

__all__ = [
    "CompositeReader",
    "CompositeReaderBuilder",
    "CountUntil",
    "CounterReader",
    "Pipe",
    "PipedReaderBuilder",
    "Reader",
    "ReaderBuilder",
    "ReaderWithDelay",
    "ReaderWithLimit",
    "ReaderWithLimitBase",
    "ReaderWithTimeLimit",
    "Writer",
]
