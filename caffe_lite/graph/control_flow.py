"""A net as basic blocks: runs of operators, joined by the branches and jumps of its Ifs and Whiles."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from caffe_lite.graph.instructions import Instruction, prune, walk


@dataclass(eq=False)
class Block:
    """After its instructions it goes to its one target, or by `choice`'s condition to the first if that is false.

    With no target, the net ends.
    """

    instructions: tuple[Instruction, ...]
    live_out: frozenset[str]  # of the blobs that the net writes, those that may be read afterwards
    targets: tuple[Block, ...] = ()
    choice: Instruction | None = None
    is_loop_head: bool = False

    @cached_property
    def _uses(self) -> dict[str, list[tuple[int, bool]]]:
        """For each blob, the instructions that use it and whether they write it. One that does both reads first."""
        uses = defaultdict(list)
        for index, instruction in enumerate(self.instructions):
            for name in (*instruction.reads, *instruction.inner_reads):
                uses[name].append((index, False))
            for name in instruction.writes:
                uses[name].append((index, True))
        return dict(uses)

    def is_live(self, name: str, index: int) -> bool:
        """Whether the value that a written blob has before this instruction may yet be read."""
        uses = self._uses.get(name, [])
        at = bisect.bisect_left(uses, (index, False))
        return not uses[at][1] if at < len(uses) else name in self.live_out


class _Builder:
    """Works from the net's end to its start."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._written = {name for each in walk(instructions) for name in (*each.writes, *each.inner_writes)}

    def live(self, instructions: Sequence[Instruction], after: Iterable[str]) -> frozenset[str]:
        return frozenset(prune(instructions, after, keep_all=True)[1] & self._written)

    def blocks(self, instructions: Sequence[Instruction], last: Block) -> Block:
        """The first block of these instructions, whose final run goes into `last`."""
        end = len(instructions)
        for index in reversed(range(end)):
            control = instructions[index]
            if control.branches or control.loop:
                last.instructions, end = tuple(instructions[index + 1 : end]), index
                after = self.live(last.instructions, last.live_out)
                last = (self._branch if control.branches else self._loop)(control, last, after)
        last.instructions = tuple(instructions[:end])
        return last

    def _branch(self, control: Instruction, rest: Block, after: frozenset[str]) -> Block:
        targets = tuple(self.blocks(branch, Block((), after, (rest,))) for branch in control.branches)
        return Block((), self.live([control], after), targets, control)

    def _loop(self, control: Instruction, rest: Block, after: frozenset[str]) -> Block:
        test, body = control.loop
        before = self.live([control], after)
        choosing = Block((), after | self.live(body, before) | set(control.reads), choice=control)
        head = self.blocks(test, choosing)
        head.is_loop_head = True
        choosing.targets = rest, self.blocks(body, Block((), before, (head,)))
        return Block((), before, (head,))


def first_block(instructions: Sequence[Instruction], outputs: Iterable[str]) -> Block:
    return _Builder(instructions).blocks(instructions, Block((), frozenset(outputs)))
