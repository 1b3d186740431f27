"""Random producers, consumers, closes, errors and interrupts: no record is lost or repeated, and nothing hangs.

STRESS_SEEDS in the environment gives another number of seeds.
"""

import itertools
import os
import signal
import sys
import threading
import time
from contextlib import nullcontext, suppress
from random import Random

import numpy as np
import pytest
from stateful import op
from threaded import PATIENCE, Call, calling, net_of

from caffe_lite._ext.locking import Cancellation, Cancelled, cancellation
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.plans import run_plan
from caffe_lite.runtime.workspace import Workspace

SEEDS = range(int(os.environ.get("STRESS_SEEDS", 12)))
UNSET = np.empty((0, 0), np.float32)


class PlannedError(Exception):
    pass


class Keyboard:
    """Ctrl-C, which counts only while it is armed, and once each time."""

    armed = False

    def handle(self, *_):
        if self.armed:
            self.armed = False
            raise KeyboardInterrupt


@pytest.fixture
def keyboard():
    """Threads also switch far more often."""
    keyboard, interval = Keyboard(), sys.getswitchinterval()
    before = signal.signal(signal.SIGINT, keyboard.handle)
    sys.setswitchinterval(1e-5)
    yield keyboard
    sys.setswitchinterval(interval)
    signal.signal(signal.SIGINT, before)


class Traffic:
    """A record's rows are each filled with a number of their own."""

    def __init__(self, random, rebatching):
        self.workspace, self.rebatching = Workspace(), rebatching
        self.width = random.choice([1, 300, 40_000])
        self.numbers = itertools.count(1)
        self.accepted, self.uncertain, self.received = [], [], []
        self.kind = "RebatchingQueue" if rebatching else "BlobsQueue"
        self.workspace.feed("zero", np.zeros(self.width, np.float32))
        self.workspace.run_operator(op(f"Create{self.kind}", "", "q", capacity=random.randint(1, 6)))

    def rows(self, count):
        return np.repeat(np.float32([next(self.numbers) for _ in range(count)])[:, None], self.width, 1)

    def receive(self, rows):
        assert (rows == rows[:, :1]).all()
        self.received += rows[:, :1].ravel().tolist()

    def put(self, name):
        if self.rebatching:
            return op("EnqueueRebatchingQueue", f"q {name}", enqueue_batch=1)
        return op("SafeEnqueueBlobs", f"q {name}", f"{name} {name}/closed")

    def take(self, name, count):
        if self.rebatching:
            return op("DequeueRebatchingQueue", "q", name, num_elements=count)
        return op("SafeDequeueBlobs", "q", f"{name} {name}/closed", num_records=count)

    def close(self):
        self.workspace.run_operator(op(f"Close{self.kind}", "q"))

    def check(self):
        self.close()
        while len(self.workspace.fetch("q")):
            self.workspace.run_operator(self.take("rest", 1))
            self.receive(self.workspace.fetch("rest"))
        assert len(set(self.received)) == len(self.received)
        assert set(self.accepted) <= set(self.received) <= {*self.accepted, *self.uncertain}


def fails_now_and_then(random, share):
    def fail():
        if random.random() < share:
            raise PlannedError

    return calling(fail)


class Party:
    """A producer or a consumer, whose net also conflicts with the others'. It goes on after errors and interrupts."""

    def __init__(self, traffic, name, random, keyboard=None):
        self.traffic, self.workspace, self.name, self.random = traffic, traffic.workspace, name, random
        self.keyboard, self.cancellation = keyboard or Keyboard(), Cancellation()

    def attempt(self, net):
        """How the run ended."""
        self.workspace.feed(f"{self.name}/closed", UNSET)
        self.cancellation = Cancellation()
        token = cancellation.set(self.cancellation)
        try:
            self.keyboard.armed = True
            try:
                net.run()
            finally:
                self.keyboard.armed = False
        except PlannedError:
            return "failed"
        except (KeyboardInterrupt, Cancelled):
            return "interrupted"
        except RuntimeError as error:
            assert "is closed" in str(error)
            return "closed"
        finally:
            cancellation.reset(token)
        return "closed" if self.workspace.fetch(f"{self.name}/closed").any() else "done"

    def produce(self):
        traffic, name = self.traffic, self.name
        self.workspace.feed(f"{name}/rows", UNSET)
        operators = [op("Add", f"{name}/rows zero", name, broadcast=1), fails_now_and_then(self.random, 0.1)]
        net = self.workspace.make_net(net_of(*operators, traffic.put(name)))
        for _ in range(25):
            self.workspace.feed(f"{name}/rows", rows := traffic.rows(self.random.randint(1, 4)))
            ending = self.attempt(net)
            if ending == "closed":
                return
            if ending == "done" or self.workspace.fetch(f"{name}/closed").tolist() is False:
                traffic.accepted += rows[:, 0].tolist()
            elif ending == "interrupted" and traffic.rebatching:  # which has no status
                traffic.uncertain += rows[:, 0].tolist()

    def consume(self):
        take = self.traffic.take(self.name, self.random.choice([1, 1, 2, 9]))
        net = self.workspace.make_net(net_of(take, fails_now_and_then(self.random, 0.1), op("Relu", "zero", "zero")))
        ending = None
        while ending != "closed":
            self.workspace.feed(self.name, UNSET)
            ending = self.attempt(net)
            self.traffic.receive(self.workspace.fetch(self.name))


@pytest.mark.parametrize("seed", SEEDS)
def test_threads_around_a_queue(seed, keyboard):
    random = Random(seed)
    traffic = Traffic(random, rebatching=seed % 3 == 2)
    roles = ["produce"] * random.randint(1, 4) + ["consume"] * random.randint(1, 4)
    random.shuffle(roles)
    parties = [Party(traffic, f"p{at}", Random(random.random()), None if at else keyboard) for at in range(len(roles))]
    enough = random.choice([np.inf, random.randint(0, 60)])
    main_ended = threading.Event()
    calls = [Call(getattr(party, role)) for party, role in zip(parties[1:], roles[1:])]

    def disturb():
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            working = [not main_ended.is_set(), *(call.is_alive() for call in calls)]
            if not any(working):
                return
            if len(traffic.accepted) >= enough or "produce" not in itertools.compress(roles, working):
                traffic.close()
            time.sleep(random.random() / 500)
            if random.random() < 0.5:
                signal.raise_signal(signal.SIGINT)
            else:
                random.choice(parties).cancellation.cancel()
        traffic.close()
        raise AssertionError("a thread hangs")

    disturbing = Call(disturb)
    try:
        getattr(parties[0], roles[0])()
    finally:
        main_ended.set()
        for call in [disturbing, *calls]:
            call.result()
    assert traffic.accepted or enough == 0
    traffic.check()


def producing_net(traffic, name, random):
    def note(rows, closed):
        traffic.accepted += [] if closed else rows[:, 0].tolist()

    traffic.workspace.feed(name, UNSET)
    fill = calling(lambda: traffic.workspace.feed(name, traffic.rows(random.randint(1, 3))))
    return net_of(fill, traffic.put(name), calling(note, f"{name} {name}/closed"), name=name)


def consuming_net(traffic, name, random):
    traffic.workspace.feed(name, UNSET)
    note = calling(lambda rows, closed: closed or traffic.receive(rows), f"{name} {name}/closed")
    return net_of(traffic.take(name, random.choice([1, 3])), note, op("Relu", "zero", "zero"), name=name)


@pytest.mark.parametrize("seed", SEEDS)
def test_threads_of_a_plan(seed, keyboard):
    """It ends when the producers have finished, or else by a close, an error or Ctrl-C at some point."""
    random, ending = Random(seed), ["finish", "close", "error", "interrupt"][seed % 4]
    traffic, point, done = Traffic(random, rebatching=False), random.randint(0, 30), []

    def disturb():
        if ending != "finish" and len(traffic.accepted) >= point and not done:
            done.append(True)
            if ending == "error":
                raise PlannedError
            traffic.close() if ending == "close" else signal.raise_signal(signal.SIGINT)

    producers = [producing_net(traffic, f"p{at}", Random(random.random())) for at in range(random.randint(1, 3))]
    consumers = [consuming_net(traffic, f"c{at}", random) for at in range(random.randint(1, 3))]
    others = [net_of(op("CloseBlobsQueue", "q"), name="close"), net_of(calling(disturb), name="disturb")]

    def until_closed(net, *more):
        return {"network": [net.name, *more], "should_stop_blob": f"{net.name}/closed"}

    producing = [
        {"network": [net.name], "num_iter": 30} if ending == "finish" else until_closed(net) for net in producers
    ]
    consuming = [until_closed(net, "disturb") for net in consumers]
    feeding = {"substep": [{"substep": producing, "concurrent_substeps": True}, {"network": ["close"]}]}
    report = {"network": ["disturb"], "run_every_ms": 1}
    step = {"substep": [feeding, *consuming, report], "concurrent_substeps": True}
    plan = caffe2_pb2.PlanDef(network=[*producers, *consumers, *others], execution_step=[step])
    keyboard.armed, before = True, set(threading.enumerate())
    expected = {"error": PlannedError, "interrupt": KeyboardInterrupt}.get(ending)
    with pytest.raises(expected) if expected else nullcontext():
        run_plan(plan, traffic.workspace)
    for thread in set(threading.enumerate()) - before:
        with suppress(RuntimeError):  # Ctrl-C came as it was being started
            thread.join(PATIENCE)
        assert not thread.is_alive()
    assert len(traffic.accepted) >= (30 if ending == "finish" else point)
    traffic.check()
