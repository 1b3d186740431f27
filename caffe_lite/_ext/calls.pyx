"""The quick way through a `functional` call: an operator that is already bound, on the CPU."""

import numpy as np

from caffe_lite._ext.blob cimport Blob
from caffe_lite._ext.tensor cimport Tensor

from caffe_lite._ext.exchange import as_tensor

cdef object ndarray = np.ndarray


cdef inline bint is_plain(value) noexcept:
    kind = type(value)
    return kind is int or kind is float or kind is bool or kind is str or kind is bytes


cpdef object call_key(Py_ssize_t input_count, dict keywords):
    """Tells calls apart, and with them 1 from 1.0 and 0.0 from -0.0; None for arguments that it cannot be sure of."""
    key = [input_count]
    for name, value in keywords.items():
        key.append(name)
        if type(value) is int:
            key.append(value)
        elif is_plain(value) or (type(value) in (list, tuple) and all([is_plain(item) for item in value])):
            key.append(repr(value))
        else:
            return None
    return tuple(key)


cdef tuple run_on_cpu(program, tuple inputs, tuple outputs, tuple values):
    """The outputs' contents; None, without a run, if a value is not a Tensor on the CPU or a NumPy array."""
    cdef Blob blob
    try:
        for blob, value in zip(inputs, values):
            if type(value) is not ndarray and not isinstance(value, Tensor):
                return None
            blob.reset(as_tensor(value))
            if blob.tensor == NULL:
                return None
        program.run()
        return tuple([(<Blob?>output).content for output in outputs])
    finally:
        for blob in inputs + outputs:
            blob.reset(None)


cdef class Dispatcher:
    """A subclass has `call(inputs, keywords)`, the general way, which leaves instances in `idle` by `call_key`."""

    cdef readonly dict idle

    def __cinit__(self):
        self.idle = {}

    def __call__(self, *inputs, **keywords):
        cdef tuple outputs = None
        key = call_key(len(inputs), keywords)
        ready = self.idle.pop(key, None)
        if ready is not None:
            step = ready.step
            try:
                outputs = run_on_cpu(ready.program, step.inputs, step.outputs, inputs)
            finally:
                self.idle[key] = ready
        if outputs is None:
            outputs = self.call(inputs, keywords)
        return outputs[0] if len(outputs) == 1 else outputs
