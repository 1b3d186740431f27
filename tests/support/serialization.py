"""Serialized tests: property tests that also hold an operator to results that are checked in.

    @serialized(x=tensors(3, 4), alpha=st.floats(0, 1, width=32))
    def test_leaky_relu(x, alpha):
        return Case("LeakyRelu", [x], lambda x: np.where(x < 0, alpha * x, x), alpha=alpha)

The harness checks the Case for random draws, and for the draws of one fixed seed. `pytest --generate` stores the
largest of the latter in tests/serialized/: the operator, its inputs and its outputs, and any backward pass with
the inputs' gradients. Other runs give the stored operator the stored inputs and compare the outputs, the backward pass
and the gradients. So they see a change that the operator and its reference make together, and don't depend on what a
later version of hypothesis draws for the seed.
"""

from pathlib import Path

import hypothesis
import numpy as np
import pytest
from google.protobuf import text_format
from harness import BackwardRun, assert_alike, floats, names, run_definition
from hypothesis import strategies as st

from caffe_lite.proto import caffe2_pb2

FOLDER = Path(__file__).parent.with_name("serialized")
SEED = 0
GRADIENT_TOLERANCE = 1e-4  # sums over a whole batch, whose order depends on the instruction set
SETTINGS = hypothesis.settings(max_examples=12, deadline=None, database=None, print_blob=True)


def tensors(*largest, **options):
    """A strategy for `harness.floats`, with each dimension from 1 to the one given."""
    shapes = st.tuples(*(st.integers(1, size) for size in largest))
    return st.builds(lambda shape, seed: floats(*shape, seed=seed, **options), shapes, st.integers(0, 999))


def backward_results(backward):
    graph = text_format.MessageToString(caffe2_pb2.NetDef(op=backward.operators))
    return {"backward": np.array(graph), **{f"gradient{at}": dx for at, dx in backward.input_gradients.items()}}


def store(path, case):
    """An .npz file without pickles, so the tensors must hold numbers."""
    definition = case.definition(names("out", len(case.expected())))
    arrays = dict(
        zip([*definition.input, *definition.output], [*case.inputs, *run_definition(definition, case.inputs)])
    )
    if (backward := case.backward()) is not None:
        arrays.update(backward_results(backward))
    assert not any(array.dtype.hasobject for array in arrays.values())
    np.savez_compressed(path, operator=text_format.MessageToString(definition), **arrays)


def replay(path, case):
    if not path.exists():
        pytest.fail(f"{path} is missing; `pytest --generate` writes it")
    with np.load(path, allow_pickle=False) as stored:
        definition = text_format.Parse(stored["operator"].item(), caffe2_pb2.OperatorDef())
        assert definition.type == case.kind, f"{path} is for another operator; `pytest --generate` writes it anew"
        results = run_definition(definition, [stored[name] for name in definition.input])
        for name, result in zip(definition.output, results):
            assert result.dtype == stored[name].dtype
            assert_alike(result, stored[name], case.tolerance)
        if "backward" in stored:
            found = backward_results(BackwardRun(definition, [stored[name] for name in definition.input]))
            graphs = [text_format.Parse(each["backward"].item(), caffe2_pb2.NetDef()) for each in (found, stored)]
            for operator in (*graphs[0].op, *graphs[1].op):
                operator.ClearField("name")
            assert graphs[0] == graphs[1], "the backward pass has changed"
            for name in found.keys() - {"backward"}:
                assert_alike(found[name], stored[name], max(case.tolerance, GRADIENT_TOLERANCE))


def serialized(**strategies):
    """Makes a test of a function that takes a draw of each strategy and returns a Case."""

    def decorate(make_case):
        path = FOLDER / f"{make_case.__name__.removeprefix('test_')}.npz"

        def checked_cases(seed):
            cases = []

            @hypothesis.seed(seed)
            @SETTINGS
            @hypothesis.given(st.fixed_dictionaries(strategies))
            def check(drawn):
                cases.append(make_case(**drawn))
                cases[-1].check()

            check()
            return cases

        def test(pytestconfig):
            checked_cases(None)
            largest = max(checked_cases(SEED), key=lambda case: sum(array.size for array in case.inputs))
            if pytestconfig.getoption("--generate"):
                store(path, largest)
            replay(path, largest)

        test.__doc__, test.stored_at = make_case.__doc__, path
        return test

    return decorate
