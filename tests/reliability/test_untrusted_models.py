"""What a model's files can and cannot make `load` and the command line do."""

import os
import pickle
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from models import X, linear, nets, stand_in, write
from readers import RefusedError, command
from training_nets import net_of, op

import caffe_lite
from caffe_lite.ops.schema import registry
from caffe_lite.proto.caffe2_pb2 import NetDef
from caffe_lite.runtime.predictor import Predictor

YES = op("GivenTensorBoolFill", "", "yes", shape=[1], values=[1])
STORE = {"db_type": "minidb", "absolute_path": 1}
VERBS = ["run -i x.npy", "run -i x.npy --no-optimize", "bench -i x.npy --runs 1", "profile -i x.npy --runs 1"]
VERBS += ["convert out.onnx"] * bool(find_spec("onnx"))


class Payload:
    def __reduce__(self):
        return open, ("written", "w")


DEEDS = {
    "Save": op("Save", "w", "", db="written", **STORE),
    "Checkpoint": op("Checkpoint", "w w", "", db="written%d", **STORE),
    "Load": op("Load", "", "w", db="secret", **STORE),
    "DBExists": op("DBExists", "", "there", db_name="secret", **STORE),
    "CreateDB": op("CreateDB", "", "reader", db="secret", db_type="minidb"),
    "Print": op("Print", "w", "", to_file=1),
    "Summarize": op("Summarize", "w", "", to_file=1.0),
    "Python": op("Python", "w", "", token="", pickled_builder=pickle.dumps(Payload())),
}


def recurrent(**arguments):
    return op("RecurrentNetwork", "w", "steps", **{"step_net": net_of(), **arguments})


HIDINGS = {
    "nowhere": lambda deed: deed,
    "an else_net": lambda deed: op("If", "yes", "", then_net=net_of(), else_net=net_of(deed)),
    "a cond_net": lambda deed: op("While", "yes", "", loop_net=net_of(), cond_net=net_of(deed)),
    "a Do": lambda deed: op("Do", "w", "w", net=net_of(deed)),
    "a list of nets": lambda deed: op("Copy", "w", "v", unknown=[net_of(), net_of(deed)]),
    "a step net": lambda deed: recurrent(step_net=net_of(deed)),
    "a text step net": lambda deed: recurrent(step_net=str(net_of(deed))),
    "a text backward step net": lambda deed: recurrent(backward_step_net=str(net_of(deed))),
    "text within text": lambda deed: recurrent(step_net=str(net_of(recurrent(step_net=str(net_of(deed)))))),
}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


def model(fills=(), operators=(), suffix=".pb"):
    init, predict = linear()
    init.op.extend([YES, *fills])
    predict.op.extend(operators)
    return write(Path("model"), (init, predict), [f"{name}_net{suffix}" for name in ("init", "predict")])


@pytest.mark.parametrize("hiding", HIDINGS)
@pytest.mark.parametrize("where", ["fills", "operators"])
def test_no_argument_hides_an_operator_that_reaches_outside(hiding, where):
    for kind, deed in DEEDS.items():
        with pytest.raises(ValueError, match=f"uses {kind}, but a loaded model may not"):
            caffe_lite.load(model(**{where: [HIDINGS[hiding](deed)]}))
    for verb, *options in map(str.split, VERBS):
        with pytest.raises(RefusedError, match="a loaded model may not"):
            command(verb, model(**{where: [HIDINGS[hiding](DEEDS["Save"])]}), *options)
    assert sorted(os.listdir()) == ["model", "x.npy"]


def test_only_known_operators_take_nets():
    """One that read a net from another kind of argument would need a place in `unfold_nets`."""
    kinds = {
        (name, argument.kind)
        for name, schema in registry.all_schemas().items()
        for argument in schema.arguments().values()
        if argument.name.endswith("net")
    }
    assert {name for name, kind in kinds if kind != "caffe2_pb2.NetDef"} == {
        "RecurrentNetwork",
        "RecurrentNetworkGradient",
    }


def test_nothing_is_unpickled_imported_started_or_opened(python):
    """`inspect` goes on past such operators, so Python's audit events tell what it does."""
    for index, (hiding, deed) in enumerate(zip(HIDINGS.values(), [*DEEDS.values()] * 2)):
        model([hiding(deed), op("canary", "", "z", engine="canary")], [hiding(deed)]).rename(f"model{index}")
    (model([op("Copy", "w", "v", engine="canary")]) / "canary.py").write_text("open('written', 'w')")
    np.save("pickled.npy", np.array([Payload()]), allow_pickle=True)
    code = """
        import contextlib, glob, io, re, sys
        from caffe_lite.cli import main

        def watch(event, arguments):
            named = event in ("open", "import") and re.search("secret|written|canary", str(arguments[0]))
            if named or re.match("pickle|subprocess|socket|os.system|os.exec|ctypes.dlopen", event):
                print(event, arguments, file=sys.__stdout__)

        main(["run", "model", "-i", "x.npy", "-o", "y.npy"])
        print("watching")
        sys.addaudithook(watch)
        with contextlib.redirect_stdout(io.StringIO()):
            verbs = ["inspect"], ["inspect", "--optimized"], ["run"], ["run", "-i", "pickled.npy"]
            statuses = {main([*verb, "-i", "x.npy", folder]) for folder in glob.glob("model*") for verb in verbs}
        print(statuses)
    """
    assert python(code).partition("watching\n")[2] == "{0, 1}"
    assert not Path("written").exists()


def nested(depth, wrap=lambda inner: op("If", "yes", "", then_net=net_of(inner))):
    operator = op("Relu", "y", "y")
    for _ in range(depth):
        operator = wrap(operator)
    return operator


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_nets_nest_32_deep(suffix):
    assert (caffe_lite.load(model(operators=[nested(32)], suffix=suffix)).run(X)[0] >= 0).all()


@pytest.mark.parametrize("depth", [33, 34, 60, 5000])
def test_deeper_nets_are_refused(depth):
    def field(tag, payload):
        size = len(payload)
        return bytes([tag, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + payload

    binary = b""
    for _ in range(depth):
        binary = field(0x12, field(0x2A, field(0x42, binary)))
    for data in (binary, b"op { arg { n { " * depth + b"} } }" * depth):
        (model() / "predict_net.pb").write_bytes(data)
        with pytest.raises(ValueError, match=r"predict_net\.pb is nested too deeply"):
            caffe_lite.load("model")


def test_text_step_nets_count_towards_the_depth():
    text = str(net_of(nested(20)))
    operator = op("RecurrentNetwork", "w", "steps", step_net=text)
    for _ in range(20):
        operator = op("If", "yes", "", then_net=net_of(operator))
    with pytest.raises(ValueError, match="is nested too deeply"):
        caffe_lite.load(model(operators=[operator]))


def test_a_tensor_has_at_most_16_dimensions():
    assert caffe_lite.load(model([stand_in("t", [1] * 16)])).weights()["t"].ndim == 16
    for fill in (stand_in("t", [1] * 17), op("GivenTensorFill", "", "t", shape=[1] * 999, values=[1.0])):
        with pytest.raises(RuntimeError, match=f"{fill.type} .* at most 16 dimensions"):
            caffe_lite.load(model([fill]))


def test_a_list_of_countless_axes_is_refused_before_it_is_used():
    sizes = op("ConstantFill", "", "sizes", shape=[10**6], value=2**62, dtype=10)
    for last in (op("Reshape", "w sizes", "v old"), op("ConstantFill", "sizes", "v", input_as_shape=1)):
        with pytest.raises(RuntimeError, match=f"{last.type} .* has 1,000,000 items, but a tensor has at most 16"):
            caffe_lite.load(model([sizes, last]))
    with pytest.raises(RefusedError, match="argument 'shape' has 100,000 items"):
        command("run", model([stand_in("x", [2**62] * 10**5)]))


SQUARE = stand_in("a", [3000, 3000])
ENDLESS_BODY = NetDef(external_input=["turn", "go"], external_output=["go"])
GREEDY = {
    "ConstantFill .*'a'.* cannot allocate 100,000,000,000 bytes": ([stand_in("a", [25 * 10**9])], []),
    "ConstantFill .* for the weights up to here": ([stand_in(f"a{at}", [10**7]) for at in range(2500)], []),
    "Tile .* cannot allocate": ([op("Tile", "w", "a", tiles=10**6)], []),
    "Concat .* cannot allocate": ([op("Concat", "w w", "w sizes", axis=0)] * 60, []),
    "Cast .* 5,000,000 strings": ([stand_in("a", [5 * 10**6]), op("Cast", "a", "b", to=4)], []),
    "MatMul .* units of work": ([SQUARE, op("MatMul", "a a", "c")], []),
    "While .* at most 10,000 steps": ([op("While", "yes", "", loop_net=net_of())], []),
    "ONNXWhile .* at most 10,000 steps": ([op("ONNXWhile", "yes yes", "", body=ENDLESS_BODY)], []),
    "While .* MatMul .* units of work": (
        [SQUARE, op("While", "yes", "", loop_net=net_of(op("MatMul", "a a", "c")))],
        [],
    ),
    "RecurrentNetwork .* at most 10,000 steps": (
        [stand_in("a", [10**6, 0]), op("RecurrentNetwork", "a", "steps", step_net=net_of())],
        [],
    ),
    "ConstantFill .*'z'.* cannot allocate": (
        [],
        [stand_in("z", [25 * 10**9]), op("ReduceSum", "z", "z"), op("Add", "y z", "y")],
    ),
    "PadImage .* cannot allocate": (
        [],
        [op("Reshape", "y", "y old", shape=[1, 1, -1, 2]), op("PadImage", "y", "y", pad=10**5)],
    ),
}


@pytest.mark.skipif(sys.platform != "linux" or "ASAN_OPTIONS" in os.environ, reason="needs a cap on memory")
def test_greedy_models_are_refused_under_a_cap_on_memory_and_time(python):
    """The process is ended at a minute of CPU time; the peak shows that the library refused, and not the cap."""
    for index, parts in enumerate(GREEDY.values()):
        model(*parts).rename(f"model{index}")
    code = f"""
        import re, resource, sys
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        from caffe_lite.cli import main

        sys.stderr = sys.stdout
        for index in range({len(GREEDY)}):
            assert main(["run", f"model{{index}}", "-i", "x.npy"]) == 1
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    *lines, peak = python(code, CAFFE_LITE_MEMORY_LIMIT="100M", OMP_NUM_THREADS="2").splitlines()
    for pattern, line in zip(GREEDY, lines, strict=True):
        assert re.match(f"error: {pattern}", line), line
    assert int(peak) < 400 << 10


def test_the_default_limit_refuses_more_than_the_machine_has(flags):
    with pytest.raises(MemoryError, match=r"^ConstantFill .* for the weights up to here"):
        caffe_lite.load(model([stand_in(f"a{at}", [flags.memory_limit // 40]) for at in range(11)]))


def test_a_short_loop_may_run_while_loading_and_a_long_one_in_a_predictor():
    def fills(turns):
        numbers = [op("ConstantFill", "", name, shape=[1], value=float(x)) for name, x in (("n", turns), ("one", 1))]
        body = net_of(op("Sub", "n one", "n"), op("GE", "n one", "yes"))
        return [YES, *numbers, op("While", "yes", "", loop_net=body)]

    assert caffe_lite.load(model(fills(100))).weights()["n"] == 0
    assert Predictor(*nets(fills(6000), [], [], ["n"])).run([])[0] == 0


def test_many_aliases_of_one_weight_load():
    """Taken in pairs, they would be 400 million."""
    loaded = caffe_lite.load(model([op("Alias", "w", f"w{at}") for at in range(20_000)]))
    np.testing.assert_array_equal(loaded.run(X)[0], caffe_lite.load(model()).run(X)[0])


def test_inspect_does_not_fold_what_would_take_long():
    operators = [op("MatMul", "a a", "c"), op("ReduceSum", "c", "total"), op("Add", "y total", "y")]
    folder = model([SQUARE], operators)
    assert "ReduceSum" in command("inspect", folder, "--optimized", "-i", "x.npy")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX files")
def test_files_without_an_end_are_not_read(flags):
    init = model() / "init_net.pb"
    os.truncate(init, 1 << 30)
    flags.memory_limit = flags.memory_in_use + (1 << 28)
    with pytest.raises(MemoryError, match=r"1,073,741,824 bytes for model.init_net\.pb"):
        caffe_lite.load("model")
    init.unlink()
    init.symlink_to(os.devnull)
    with pytest.raises(ValueError, match="is a device"):
        caffe_lite.load("model")
    init.unlink()
    os.mkfifo(init)
    with pytest.raises(FileNotFoundError, match=r"is missing init_net\.pb"):
        caffe_lite.load("model")


def test_a_small_archive_cannot_unpack_to_more_than_the_limit(flags):
    np.savez_compressed("bomb.npz", x=np.zeros((1 << 18, 20), np.float32))
    flags.memory_limit = flags.memory_in_use + (1 << 22)
    with pytest.raises(RefusedError, match=r"cannot allocate 20,971,520 bytes"):
        command("run", model(), "-i", "bomb.npz")


ENDLESS = {
    "a While with an empty body": "workspace.RunNetOnce(net_of(op('While', 'yes', '', loop_net=net_of())))",
    "a While": "workspace.RunNetOnce(net_of(op('While', 'yes', '', loop_net=net_of(op('Relu', 'x', 'x')))))",
    "a loaded While": "caffe_lite.load('model').run(np.load('x.npy'))",
    "a command": "assert main(['run', 'model', '-i', 'x.npy']) == 130; raise KeyboardInterrupt",
    "an empty plan": "workspace.RunPlan(core.execution_step('step', [core.Net('empty')], num_iter=2**62))",
    "a RecurrentNetwork": "workspace.RunNetOnce(net_of(rnn(rnn(rnn()))))",
}


def test_ctrl_c_stops_what_never_ends(python):
    model(operators=[op("While", "yes", "", loop_net=net_of())])
    code = f"""
        import signal, sys, threading
        sys.path.append({str(Path(__file__).parents[1] / "support")!r})
        import numpy as np
        import caffe_lite
        from caffe_lite.cli import main
        from caffe_lite.python import core, workspace
        from training_nets import net_of, op

        def rnn(*operators):
            return op("RecurrentNetwork", "sequence", "steps", step_net=net_of(*operators))

        def interrupt_once_running():
            '''When the main thread is within a net or a plan.'''
            frame = sys._current_frames()[threading.main_thread().ident]
            while frame and frame.f_code.co_name not in ("loop", "_run_compiled", "run_plan", "run_net_once"):
                frame = frame.f_back
            action = (lambda: signal.raise_signal(signal.SIGINT)) if frame else interrupt_once_running
            threading.Timer(0.05, action).start()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for name, value in {{"yes": True, "x": np.float32([-1]), "sequence": np.zeros((10**5, 0))}}.items():
            workspace.FeedBlob(name, np.array(value))
        for name, statement in {ENDLESS!r}.items():
            try:
                interrupt_once_running()
                exec(compile(statement, name, "exec"))
            except KeyboardInterrupt:
                workspace.RunOperatorOnce(op("Not", "yes", "no"))
                print(name, workspace.FetchBlob("no"))
    """
    assert python(code).splitlines() == [f"{name} False" for name in ENDLESS]
