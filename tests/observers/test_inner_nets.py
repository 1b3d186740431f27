import numpy as np
from harness import assert_same, floats

from caffe_lite.observers import MinMaxObserver, Observer, ProfileObserver
from caffe_lite.python import core, model_helper, rnn_cell, workspace


def counting_net():
    """Counts to three; the If in the loop doubles x once i is above one, and else negates it."""
    workspace.ResetWorkspace()
    for name, value in {"i": 0, "one": 1, "three": 3, "x": 5}.items():
        workspace.FeedBlob(name, np.array(value, np.float32))
    workspace.FeedBlob("more", np.array(True))
    then_net, else_net, loop, net = map(core.Net, ("then", "else", "loop", "outer"))
    then_net.Scale("x", "x", scale=2.0)
    else_net.Negative("x", "x")
    loop.Add(["i", "one"], "i").GT(["one"], "late")
    loop.If("late", [], then_net=then_net.Proto(), else_net=else_net.Proto())
    loop.LT(["i", "three"], "more")
    net.While("more", [], loop_net=loop.Proto())
    workspace.CreateNet(net)
    return net


def test_an_operators_observer_is_copied_into_its_nets():
    class Note(Observer):
        def __init__(self):
            self.seen = []

        def stop(self):
            self.seen.append((self.subject.type, self.subject.iteration))

    net = counting_net()
    loop = workspace.GetNet(net).operators[0]
    note = loop.AddObserver(Note())
    workspace.RunNet(net)
    assert workspace.FetchBlob("x") == -20
    steps = [
        [("Add", turn), ("GT", turn), (branch, 0), ("If", turn), ("LT", turn)]
        for turn, branch in enumerate(["Negative", "Scale", "Scale"])
    ]
    assert note.seen == [*steps[0], *steps[1], *steps[2], ("While", 0)]
    copies = list(note.descendants())
    assert len({copy.position for copy in copies}) == len(copies) == 6
    loop.RemoveObserver(note)
    assert all(copy.subject.NumObservers() == 0 for copy in copies)


def test_built_in_observers_reach_every_depth():
    net = counting_net()
    count, profile = net.AddObserver("RunCountObserver"), net.AddObserver(ProfileObserver())
    ranges = net.AddObserver(MinMaxObserver(["i"]))
    workspace.RunNet(net)
    assert count.operator_runs == len(profile.records) == 1 + 3 * 5
    assert {kind: total.runs for kind, total in profile.by_type().items()} == {
        **dict.fromkeys(["Add", "GT", "LT"], 3),
        "Negative": 1,
        "Scale": 2,
    }
    assert ranges.ranges() == {"i": (1, 3)}


def test_an_lstm_has_a_record_for_each_step_operator_and_time_step():
    steps, model = 4, model_helper.ModelHelper("lstm")
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", floats(steps, 2, 3))
    workspace.FeedBlob("lengths", np.array([4, 3], np.int32))
    output = rnn_cell.LSTM(model, "x", "lengths", None, 3, 5, scope="lstm")[0]
    model.AddGradientOperators([model.net.SumElements(output, "loss")])
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net)
    unobserved = workspace.FetchBlobs([output, "x_grad"])

    profile = model.net.AddObserver(ProfileObserver())
    workspace.RunNet(model.net)
    for got, want in zip(workspace.FetchBlobs([output, "x_grad"]), unobserved):
        assert_same(got, want)
    outers = [each for each in workspace.GetNet(model.net).operators if each.type.startswith("RecurrentNetwork")]
    for outer, argument in zip(outers, ["step_net", "backward_step_net"], strict=True):
        (step_net,) = (given.n for given in outer.definition.arg if given.name == argument)
        inner = [r for r in profile.records if r.operator.position[:-2] == outer.position]
        assert [(r.iteration, r.operator.position[-1], r.operator.type, r.outputs[0].name) for r in inner] == [
            (step, index, operator.type, operator.output[0])
            for step in range(steps)
            for index, operator in enumerate(step_net.op)
        ]
    (copy,) = (each for each in profile.descendants() if each.subject.type == "LSTMUnit")
    assert copy.subject.runs == steps
    assert copy.last.outputs[0].shape == (1, 2, 5)
