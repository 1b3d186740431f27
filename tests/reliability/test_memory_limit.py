import gc
import threading

import numpy as np
import pytest
from harness import all_cases, assert_same, floats, names, prepared
from nets import Model

from caffe_lite import Storage, functional
from caffe_lite._ext import containers, cpu, memory
from caffe_lite.ops import BlobOperator
from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import make_operator

MIB = 1 << 20


@pytest.fixture
def leave(flags):
    """Sets the limit so many bytes above what is in use."""

    def set_limit(nbytes):
        flags.memory_limit = flags.memory_in_use + nbytes

    gc.collect()
    return set_limit


def test_the_limit_counts_what_is_live(leave):
    leave(10 * MIB)
    kept = [Storage(4 * MIB) for _ in range(2)]
    with pytest.raises(MemoryError, match=r"cannot allocate 4,194,304 bytes .* CAFFE_LITE_MEMORY_LIMIT"):
        Storage(4 * MIB)
    for _ in range(10):
        kept.pop()
        kept.append(Storage(4 * MIB))


def test_numpy_is_counted_only_within_the_library_s_work(leave, flags):
    leave(10 * MIB)
    before, own = flags.memory_in_use, np.zeros(20 * MIB, np.uint8)
    with cpu.CountedArrays():
        counted = np.zeros(MIB, np.uint8)
        counted.resize(3 * MIB, refcheck=False)
        for make in (own.copy, lambda: np.zeros(8 * MIB, bool), lambda: counted.resize(11 * MIB, refcheck=False)):
            with pytest.raises(MemoryError):
                make()
    assert (flags.memory_in_use - before, counted.any(), own.copy().size) == (3 * MIB, False, own.size)
    counted = None
    assert flags.memory_in_use == before


@pytest.mark.parametrize(
    ("kind", "inputs", "arguments"),
    [
        ("ConstantFill", [], {"shape": [25 * 10**9]}),
        ("Tile", [np.array([b"text"], object)], {"tiles": 10**9}),  # strings
        ("LengthsRangeFill", [np.int32([2**31 - 1])], {}),  # a size that depends on the data
        ("Unique", [np.arange(2**18)], {}),  # working memory
        ("MatMul", [np.ones((30_000, 1)), np.ones((1, 30_000))], {}),  # NumPy's product
        ("ResizeNearest", [floats(1, 1, 1, 1)], {"width_scale": 1e7}),  # a table that is made while binding
    ],
)
def test_the_refusal_names_the_operator(leave, kind, inputs, arguments):
    _, net = prepared(make_operator(kind, names("in", len(inputs)), ["y"], arguments), inputs)
    leave(3 * MIB)
    with pytest.raises(MemoryError, match=f"^{kind} .*cannot allocate .*CAFFE_LITE_MEMORY_LIMIT"):
        net.run()


def test_a_refused_operator_leaves_its_blobs_as_they_were(leave):
    workspace, net = prepared(make_operator("Tile", "x", "x", {"tiles": 1000}), [x := floats(1000)])
    leave(MIB)
    with pytest.raises(MemoryError):
        net.run()
    with pytest.raises(MemoryError):
        workspace.feed("x", np.zeros(MIB))
    assert_same(workspace.fetch("x"), x, 0)
    leave(10 * MIB)
    net.run()
    assert_same(workspace.fetch("x"), np.tile(x, 1000), 0)


def test_a_predictor_names_the_operator_that_swells_its_arena_and_stays_usable(leave):
    model = Model()
    model.ReduceSum(model.Tile(model.Relu(model.input(1)), tiles=1000), to="y")
    predictor = model.predictor("y")
    leave(8 * MIB)
    for _ in range(2):
        assert predictor.run([np.ones(2, np.float32)])[0] == 2000
        with pytest.raises(MemoryError, match=r"^Tile \(operator 1"):
            predictor.run([floats(10_000)])


def test_results_count_while_they_live(leave):
    model = Model()
    predictor = model.predictor(*[model.Relu(model.input(MIB // 4))] * 100)
    leave(8 * MIB)
    with pytest.raises(MemoryError):
        predictor.run(model.feeds)
    assert functional.Relu(floats(MIB)).nbytes == 4 * MIB


def test_constants_that_would_fill_memory_are_computed_on_each_run(leave):
    model = Model()
    large = model.ConstantFill(shape=[MIB // 4], value=1.0)
    for _ in range(40):
        large = model.Negative(large)
    predictor = model.predictor(model.Add(model.input(1), large))
    leave(12 * MIB)
    assert_same(predictor.run(model.feeds)[0], np.full(MIB // 4, model.feeds["data"] + 1))


def test_every_operator_survives_finding_no_memory(flags):
    """With more room at each try, so that its allocations fail in turn. A new thread has no scratch memory yet."""
    cases = {case.kind: case for case in all_cases() if type(case).__name__ in ("Case", "GradientCase")}
    limit, failures, faults = flags.memory_limit, [], []

    def starve(case):
        expected = case.expected()
        workspace, net = prepared(case.definition(outputs := names("out", len(expected))), case.inputs)
        for room in (0, 64, 256, 1024, 4096, 1 << 16):
            flags.memory_limit = flags.memory_in_use + room
            try:
                net.run()
            except MemoryError as error:
                assert str(error).startswith(case.kind)
                failures.append(case.kind)
            finally:
                flags.memory_limit = limit
        net.run()
        for name, array in zip(outputs, expected):
            np.testing.assert_allclose(*(a.astype(float) for a in (workspace.fetch(name), array)), 1e-2, 1e-2)

    def attempt(case):
        try:
            starve(case)
        except Exception as error:
            faults.append((case.kind, error))

    for case in cases.values():
        numbers = all(array.dtype != object for array in (*case.inputs, *case.expected()))
        if numbers and not issubclass(registry.find(case.kind), BlobOperator):
            thread = threading.Thread(target=attempt, args=[case])
            thread.start()
            thread.join()
    assert faults == []
    assert len(set(failures)) > 300


@pytest.mark.parametrize(("setting", "nbytes"), [("1000", 1000), ("1.5g", 3 << 29), (" 64 MiB", 64 * MIB)])
def test_the_environment_sets_the_limit(python, setting, nbytes):
    code = "import caffe_lite; print(caffe_lite.flags.memory_limit)"
    assert python(code, CAFFE_LITE_MEMORY_LIMIT=setting) == str(nbytes)


def test_bad_limits_are_refused(python, flags):
    code = "try: import caffe_lite\nexcept ImportError as error: print(error)"
    assert "such as 512M" in python(code, CAFFE_LITE_MEMORY_LIMIT="plenty")
    with pytest.raises(ValueError, match="cannot be -1"):
        flags.memory_limit = -1


def test_the_default_is_most_of_the_machine_s_memory_or_of_its_container_s(monkeypatch):
    monkeypatch.delenv(memory.VARIABLE, raising=False)
    for limits, nbytes in (([], cpu.physical_memory()), ([2**63, 1000], 1000)):
        monkeypatch.setattr(containers, "memory_limits", limits.copy)
        assert memory.default_limit() == int(0.9 * nbytes) > 0


def test_control_groups_of_both_versions_are_read(tmp_path):
    files = {
        "groups": "4:memory:/elsewhere\n3:cpu:/a\n0::/a/b\n",
        "memory/memory.limit_in_bytes": "1\n",
        "a/memory.max": "2\n",
        "a/b/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(containers.memory_limits(tmp_path / "groups", tmp_path)) == [1, 2]
    assert list(containers.memory_limits(tmp_path / "none", tmp_path)) == []
