"""InferenceSession against ONNX Runtime's, and what a loaded model tells of itself."""

import numpy as np
import pytest
from harness import assert_alike, assert_same, floats
from onnx_graphs import decoder
from onnx_tools import onnx, onnxruntime, parse, saved

import caffe_lite
import caffe_lite.onnx as ours
from caffe_lite.runtime.description import Metadata, TensorInfo

FEED = {"ids": np.int64([[1, 7]]), "mask": np.int64([[1, 0, 1, 1, 1]]), "past": floats(1, 3, 4)}
METADATA = "custom_metadata_map description domain graph_description graph_name producer_name version"


def odd_ends():
    """A scalar, unnamed axes, other dtypes, a weight among the inputs, and no metadata."""
    graph = """(double s, bool[?, 2] b, uint8[3] u, float16[n] h, float[2] w)
        => (double t, bool[?, 2] c, int32[3] i, float[n] f, float[2] v) {
        t = Neg(s) c = Not(b) i = Cast<to = 6>(u) f = Cast<to = 1>(h) v = Neg(w)
    }"""
    return parse(graph, w=floats(2))


def containers():
    return parse("""(seq(float[n]) s, optional(float[2]) o, float[n] x)
        => (seq(float[n]) longer, optional(float[2]) same, bool has, float[m] joined) {
        longer = SequenceInsert(s, x)
        same = Identity(o)
        has = OptionalHasElement(o)
        joined = ConcatFromSequence<axis = 0>(longer)
    }""")


def script(ort, source):
    """What a program for ONNX Runtime does."""
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = 2, 1, 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert "CPUExecutionProvider" in ort.get_available_providers()
    return ort.InferenceSession(source, sess_options=options, providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("model", [decoder, odd_ends, containers])
def test_it_describes_a_model_as_onnx_runtime_does(model):
    def facts(ort):
        session = script(ort, model().SerializeToString())
        ends = [[(x.name, x.type, x.shape) for x in each] for each in (session.get_inputs(), session.get_outputs())]
        metadata = [getattr(session.get_modelmeta(), key) for key in METADATA.split()]
        return ends, metadata, session.get_providers(), session.get_session_options().intra_op_num_threads

    assert facts(ours) == facts(onnxruntime)


@pytest.mark.parametrize("source", [str, lambda path: path, lambda path: path.read_bytes()])
def test_it_answers_as_onnx_runtime_does(source, tmp_path):
    path = saved(decoder(), tmp_path)
    session, reference = script(ours, source(path)), script(onnxruntime, source(path))
    assert session.model.threads == 2
    lists = {name: array.tolist() for name, array in FEED.items()}
    for names in (None, [], ["present"], ["present", "logits"], ("logits",)):
        for feed in (FEED, lists):
            found = session.run(output_names=names, input_feed=feed, run_options=ours.RunOptions())
            for array, wanted in zip(found, reference.run(names, feed), strict=True):
                assert_alike(array, wanted, 1e-5)


@pytest.mark.parametrize("optimize", [True, False])
def test_sequences_are_lists_and_absent_values_are_none(optimize):
    model, x = caffe_lite.load(containers().SerializeToString(), optimize=optimize), floats(3)
    for items, optional in [
        ([floats(1), floats(4)], {"o": floats(2)}),
        ([], {"o": None}),
        ([x], {}),
        ([], {"o": x[:2]}),
    ]:
        longer, same, has, joined = model.run({"s": items, "x": x, **optional})
        for found, wanted in zip(longer, [*items, x], strict=True):
            assert_same(found, wanted)
            assert not np.shares_memory(found, wanted)
        assert_same(joined, np.concatenate([*items, x]))
        assert has == (optional.get("o") is not None) == (same is not None)
        assert np.array_equal(same, optional.get("o"))
    with pytest.raises(RuntimeError, match="give a list of arrays, not ndarray"):
        model.run({"s": x, "o": x[:2], "x": x})
    with pytest.raises(RuntimeError, match=r"item 1 of 's' is float32\[3, 1\], not float32\[\?\]"):
        model.run({"s": [x, x[:, None]], "x": x})
    with pytest.raises(RuntimeError, match="'longer' holds TensorSequence"):
        model.run({"s": [], "x": x}, out={"longer": floats(3)})


def test_the_levels_have_onnx_runtimes_numbers():
    theirs = onnxruntime.GraphOptimizationLevel.__members__
    assert {
        name: int(level) for name, level in theirs.items()
    }.items() <= ours.GraphOptimizationLevel.__members__.items()


def test_disabling_optimization_runs_the_net_as_written():
    options = ours.SessionOptions(graph_optimization_level=ours.GraphOptimizationLevel.ORT_DISABLE_ALL)
    session = ours.InferenceSession(decoder().SerializeToString(), options)
    assert_same(session.run(["present"], FEED)[0][:, :3], FEED["past"])
    assert session.model.stages() == []


def test_options_that_cannot_be_honoured_are_errors():
    data, options = decoder().SerializeToString(), ours.SessionOptions()
    for key, value in [("optimization.enable_gelu_approximation", "1"), ("session.set_denormal_as_zero", "0")]:
        with pytest.raises(ValueError, match=f"cannot honour the session option {key}"):
            options.add_session_config_entry(key, value)
    with pytest.raises(AttributeError, match="add_initializer"):
        options.add_initializer("table", None)
    with pytest.raises(AttributeError, match="terminate"):
        ours.RunOptions().terminate = True
    for name, value in [("enable_profiling", True), ("optimized_model_filepath", "out.onnx")]:
        with pytest.raises(ValueError, match=f"{name} is unsupported"):
            ours.InferenceSession(data, ours.SessionOptions(**{name: value}))
    with pytest.raises(TypeError, match="sess_options must be"):
        ours.InferenceSession(data, onnxruntime.SessionOptions())
    with pytest.raises(TypeError, match="run_options must be"):
        ours.InferenceSession(data).run(None, FEED, onnxruntime.RunOptions())


def test_the_cpu_takes_the_place_of_other_providers():
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not available"):
        session = ours.InferenceSession(decoder().SerializeToString(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"ids": FEED["ids"], "mask": FEED["mask"]}, "no value was given for 'past'"),
        (FEED | {"table": floats(10, 4)}, "no input 'table'"),
        (FEED | {"past": floats(1, 3, 5)}, r"'past' is float32\[1, 3, 5\], but should be"),
        (FEED | {"ids": floats(1, 2)}, "'ids' is float32"),
    ],
)
def test_bad_feeds(feed, message):
    with pytest.raises(RuntimeError, match=message):
        ours.InferenceSession(decoder().SerializeToString()).run(None, feed)


def test_a_loaded_model_tells_what_it_declares():
    model = caffe_lite.load(decoder().SerializeToString())
    assert model.inputs[2] == TensorInfo("past", np.dtype(np.float32), ("batch", "past", 4))
    assert list(map(str, model.outputs)) == ["logits float32[batch, 1, 10]", "present float32[batch, total, 4]"]
    opsets = {"ai.onnx": 17, "own": 1}
    assert model.metadata == Metadata(
        "graph", "A toy", "Its graph", "org.example", 3, "tests", "1.2", opsets, {"license": "MIT"}
    )


def test_bad_bytes(tmp_path):
    data = decoder().SerializeToString()
    with pytest.raises(ValueError, match="<the model's bytes> is truncated"):
        caffe_lite.load(data[: len(data) // 2])
    with pytest.raises(ValueError, match="Git LFS pointer"):
        caffe_lite.load(b"version https://git-lfs.github.com/spec/v1\n")
    onnx.save(decoder(), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(ValueError, match="the model's folder is not known"):
        caffe_lite.load((tmp_path / "model.onnx").read_bytes())
