"""Random nets with shared inputs, in-place operators, branches and loops, and a check of their gradients."""

import numpy as np
from differences import check_gradient
from harness import floats

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core
from caffe_lite.python.gradient_checker import fetch_dense
from caffe_lite.runtime.workspace import Workspace

SHAPE = (3, 2)
INDICES = np.array([2, 0, 2], np.int32)
REFERENCES = {
    "Sin": np.sin,
    "Atan": np.arctan,
    "Negative": np.negative,
    "Copy": np.copy,
    "EnsureDense": np.copy,
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Sum": lambda *xs: sum(xs),
    "Mean": lambda *xs: sum(xs) / len(xs),
    "Gather": lambda x, indices: x[indices],
    "LT": np.less,
}


def op(kind, inputs, outputs, **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), arguments)


def net_of(*operators, name="inner"):
    return caffe2_pb2.NetDef(name=name, op=operators)


def interpret(operators, blobs):
    """Runs the operators in NumPy, on a dict of blobs."""
    for operator in operators:
        given = {argument.name: argument for argument in operator.arg}
        if operator.type == "If":
            branch = given.get("then_net" if blobs[operator.input[0]] else "else_net")
            interpret(branch.n.op if branch else [], blobs)
        elif operator.type == "While":
            while interpret(given["cond_net"].n.op, blobs)[operator.input[0]]:
                interpret(given["loop_net"].n.op, blobs)
        elif operator.type == "Do":
            outer = [*operator.input[:-1], *operator.output[:-1]]
            places = zip(given["inner_blobs"].strings, given["outer_blobs_idx"].ints)
            names = {name.decode(): outer[at] for name, at in places}
            inner = interpret(given["net"].n.op, {name: blobs[at] for name, at in names.items() if at in blobs})
            blobs.update({at: inner[name] for name, at in names.items() if name in inner})
        elif operator.type != "CreateScope":
            blobs[operator.output[0]] = REFERENCES[operator.type](*(blobs[name] for name in operator.input))
    return blobs


def check_net(operators, feeds, outputs, variables):
    """The gradients of the fed `variables`, over two runs, against differences of the interpreter in float64."""
    net = core.Net(net_of(*operators, name="checked"))
    seeds = {at: floats(*SHAPE, seed=50 + at) for at in range(len(outputs))}
    gradients = net.AddGradientOperators({name: f"seed{at}" for at, name in enumerate(outputs)})

    def reference(arrays):
        wide = {name: x.astype(float) for name, x in zip(variables, arrays)}
        blobs = interpret(operators, {**feeds, **wide})
        return [blobs[name] for name in outputs]

    workspace, runnable, arrays = Workspace(), None, [feeds[name] for name in variables]
    for _ in range(2):
        for name, value in [*feeds.items(), *((f"seed{at}", seed) for at, seed in seeds.items())]:
            workspace.feed(name, value)
        runnable = runnable or workspace.make_net(net.Proto())
        runnable.run()
        for name, want in zip(outputs, reference(arrays)):
            np.testing.assert_allclose(workspace.fetch(name), want, rtol=1e-4, atol=1e-4)
        for at, name in enumerate(variables):
            found = fetch_dense(workspace, gradients[name], arrays[at]) if name in gradients else 0 * arrays[at]
            check_gradient(found, at, arrays, seeds, reference, reference)


class Writer:
    """Writes random operators. The fed blobs x0 and x1 are never overwritten."""

    def __init__(self, seed, overwriting):
        self.rng, self.overwriting, self.count = np.random.default_rng(seed), overwriting, 0
        self.feeds = {"x0": floats(*SHAPE, seed=seed), "x1": floats(*SHAPE, seed=seed + 1), "indices": INDICES}
        self.feeds["one"] = np.array(1)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def fresh(self, prefix, value=None):
        self.count += 1
        if value is not None:
            self.feeds[f"{prefix}{self.count}"] = np.array(value)
        return f"{prefix}{self.count}"

    def plain(self, blobs):
        kind = self.pick([kind for kind in REFERENCES if kind != "LT"])
        count = {"Add": 2, "Sub": 2, "Mul": 2, "Sum": 3, "Mean": 2}.get(kind, 1)
        inputs = [self.pick(blobs[-4:] if self.rng.random() < 0.6 else blobs) for _ in range(count)]
        targets = [name for name in (inputs if self.rng.random() < 0.7 else blobs) if name[0] != "x"]
        if targets and self.rng.random() < self.overwriting:
            output = self.pick(targets)
        else:
            blobs.append(output := self.fresh("v"))
        return [make_operator(kind, inputs + ["indices"] * (kind == "Gather"), [output])]

    def block(self, blobs, length, depth):
        makers = [self.branch, self.loop, self.scoped]
        operators = []
        for _ in range(length):
            nested = depth and self.rng.random() < 0.35
            operators += self.pick(makers)(blobs, depth - 1) if nested else self.plain(blobs)
        return operators

    def branch(self, blobs, depth):
        nets = {
            key: net_of(*self.block(list(blobs), 2, depth)) for key in ["then_net", "else_net"][: self.pick([1, 2])]
        }
        return [make_operator("If", [self.fresh("c", self.pick([True, False]))], [], nets)]

    def loop(self, blobs, depth):
        turn, going = self.fresh("i"), self.fresh("c")
        test = net_of(
            op("Add", f"{turn} one", turn), op("LT", f"{turn} {self.fresh('n', self.pick([2, 3, 5]))}", going)
        )
        start = [op("Copy", "one", turn), op("LT", "one one", going)]
        return [*start, op("While", going, "", loop_net=net_of(*self.block(list(blobs), 3, depth)), cond_net=test)]

    def scoped(self, blobs, depth):
        scope, body = self.fresh("scope"), net_of(*self.block(list(blobs), 3, depth))
        shared, written = [*blobs, *self.feeds], [name for name in blobs if name[0] != "x"]
        names = list(dict.fromkeys(shared))
        arguments = {"net": body, "inner_blobs": names, "outer_blobs_idx": range(len(names))}
        return [op("CreateScope", "", scope), make_operator("Do", [*names, scope], [*written, scope], arguments)]
