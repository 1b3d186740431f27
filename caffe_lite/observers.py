"""Observers of nets, operators and Predictors; see docs/observers.md."""

from caffe_lite.runtime.observers.base import Observer, OperatorAttachingObserver
from caffe_lite.runtime.observers.counting import RunCountObserver, TimeObserver
from caffe_lite.runtime.observers.profiling import ProfileObserver, Record, Total
from caffe_lite.runtime.observers.subjects import OperatorSubject, Subject
from caffe_lite.runtime.observers.values import Histogram, HistogramObserver, MinMaxObserver, Range

__all__ = [
    "Histogram",
    "HistogramObserver",
    "MinMaxObserver",
    "Observer",
    "OperatorAttachingObserver",
    "OperatorSubject",
    "ProfileObserver",
    "Range",
    "Record",
    "RunCountObserver",
    "Subject",
    "TimeObserver",
    "Total",
]
