"""Makes wrong inputs from the operators' own cases. Each must give a result, or an error that names the operator.

    python tests/mutations.py [--each N] [--seed S] [OPERATOR ...]

Every try is printed before it runs, so the last line of a crash says what caused it.
"""

import argparse
import faulthandler
import os
import sys
import tempfile

import numpy as np
from harness import all_cases, assert_own_words, names, prepared

from caffe_lite.ops import registry
from caffe_lite.proto.arguments import make_operator

DTYPES = [np.float16, np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64, np.bool_]
MEMORY_CAP = 2 << 30


def pick(rng, options):
    return options[rng.integers(len(options))]


def spoil_array(rng, array):
    way = rng.integers(6)
    if way == 0:
        scalar = np.resize(array, ()) if array.size or array.dtype != object else array
        return pick(rng, [array[..., None], array[None], array.reshape(-1), scalar])
    if way == 1 and array.dtype != object:
        return array.astype(pick(rng, DTYPES))
    if way <= 3 and array.ndim:
        shape, axis = list(array.shape), rng.integers(array.ndim)
        shape[axis] = pick(rng, [0, 1, max(shape[axis] - 1, 0), shape[axis] + 1, 3 * shape[axis]])
        return np.resize(array, shape) if array.size else array
    array = array.copy()
    if array.size and array.dtype.kind in "iuf":
        if array.dtype.kind == "f":
            wrong = [np.nan, np.inf, -np.inf, -1, 0, 1e4, np.finfo(array.dtype).max]
        else:
            limits = np.iinfo(array.dtype)
            wrong = [limits.min, limits.max, max(-1, limits.min), 0, 1, 100]
        array.flat[rng.integers(array.size, size=rng.integers(1, 3))] = pick(rng, wrong)
    return array


def spoil_argument(rng, value):
    wrong = pick(rng, [0, -1, 1, 2, 7, -(2**63), 2**31, 2**62, 2**63 - 1, 0.0, -0.5, 1e30, np.nan, "text"])
    if isinstance(value, list | tuple) and len(value) and rng.integers(4):
        if isinstance(value[0], int | float) and type(wrong) is type(value[0]):
            at = rng.integers(len(value))
            return [*value[:at], wrong, *value[at + 1 :]]
        return pick(rng, [[], value[1:], [*value, value[0]]])
    return wrong


def mutate(rng, case, output_count):
    inputs, arguments = list(case.inputs), dict(case.arguments)
    declared = [argument.name for argument in registry.find(case.kind).arguments().values()]
    for _ in range(rng.integers(1, 3)):
        way = rng.integers(10)
        if way < 6 and inputs:
            at = rng.integers(len(inputs))
            inputs[at] = np.asarray(spoil_array(rng, inputs[at]))
        elif way < 9 and declared:
            name = pick(rng, declared)
            arguments[name] = spoil_argument(rng, arguments.get(name))
        elif rng.integers(2):
            inputs = pick(rng, [inputs[:-1], inputs + inputs[-1:]])
        else:
            output_count = max(0, output_count + pick(rng, [-1, 1]))
    sources, outputs = names("in", len(inputs)), names("out", output_count)
    if sources and outputs and rng.integers(6) == 0:
        outputs[rng.integers(len(outputs))] = pick(rng, sources)
    return make_operator(case.kind, sources, outputs, arguments), inputs, arguments


def attempt(case, definition, inputs):
    """Binds on the case's own inputs first where it can, so that a binding that outlives them shows too."""
    try:
        workspace, net = prepared(definition, case.inputs if len(inputs) == len(case.inputs) else inputs)
    except RuntimeError as error:
        assert_own_words(error, case.kind)
        return
    for arrays in ([], inputs):
        for name, array in zip(definition.input, arrays):
            workspace.feed(name, array)
        try:
            net.run()
        except (RuntimeError, MemoryError) as error:
            assert_own_words(error, case.kind)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--each", type=int, default=40, help="tries for each operator")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    by_kind = {}
    for case in all_cases():
        by_kind.setdefault(case.kind, []).append(case)
    if sys.platform == "linux" and "ASAN_OPTIONS" not in os.environ:
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable()
    np.seterr(all="ignore")
    for kind in options.operators or by_kind:
        rng = np.random.default_rng([options.seed, *kind.encode()])
        cases = [(case, len(case.expected())) for case in by_kind[kind][:12]]
        for _ in range(options.each):
            case, output_count = pick(rng, cases)
            definition, inputs, arguments = mutate(rng, case, output_count)
            shown = [f"{a.dtype}{list(a.shape)}{a.ravel()[:8].tolist() if a.size < 30 else ''}" for a in inputs]
            print(kind, *shown, str(arguments)[:300], list(definition.output), flush=True)
            faulthandler.dump_traceback_later(30, exit=True)
            attempt(case, definition, inputs)
    faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:  # for the logs of operators that are told to write them
        start = os.getcwd()
        os.chdir(folder)
        try:
            main()
        finally:
            os.chdir(start)
