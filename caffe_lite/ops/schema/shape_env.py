"""ShapeEnv: the symbols' present values, and the guards under which what was worked out from them holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from caffe_lite._ext.sizes import SizeProgram
from caffe_lite.ops.schema import sizes
from caffe_lite.ops.schema.sizes import Atom, Expression, NotFixedError

_Env = TypeVar("_Env", bound="ShapeEnv")


class Source(NamedTuple):
    """Where a symbol is read: an "axis" or an "item" of an input, or a symbol of an "outer" program."""

    kind: str
    input: int
    position: int


def _reduced(relation: str, size: Expression) -> Any:
    """One spelling for each condition."""
    terms = dict(size.terms)
    constant = terms.pop((), 0)
    common = math.gcd(*terms.values())
    if relation == "zero":
        if constant % common:
            return 1
        if terms[min(terms, key=lambda monomial: [atom.serial for atom in monomial])] < 0:
            common = -common
    if common == 1:
        return size
    return Expression({monomial: factor // common for monomial, factor in terms.items()}) + constant // common


def _factors(size: Expression) -> list[Any]:
    """An atom that all of its terms have, and the rest; nothing if there is none, or if it is only that."""
    first, *others = size.terms
    common = next((atom for atom in first if all(atom in other for other in others)), None)
    if common is None or (len(first) == 1 and not others):
        return []
    factor = Expression({(common,): 1})
    return [factor, sizes.exact_quotient(size, factor)]


class ShapeEnv:
    """While it is entered with `with`, expressions ask it their questions."""

    def __init__(self, values: Mapping[Atom, int] | None = None, sources: Mapping[Atom, Source] | None = None) -> None:
        """The symbols that it starts with belong to an outer program."""
        self._values: dict[Atom, int] = dict(values or {})
        self._sources: dict[Atom, Source] = dict(sources or {})
        self._answers: dict[object, bool] = {}
        self._guards: dict[object, tuple[str, Expression, bool]] = {}
        self._links: list[tuple[object, int, Expression]] = []
        self._replacements: dict[Atom, Any] = {}  # what equalities have shown symbols to be
        self._simplified: dict[Atom, Any] = {}
        self._may_fix = True
        self._tokens: list[Any] = []

    def __enter__(self: _Env) -> _Env:
        self._tokens.append(sizes.active.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        sizes.active.reset(self._tokens.pop())

    def free_symbols(self) -> dict[Atom, Source]:
        """Those that no guard gives in terms of others, as an inner program would find them."""
        numbered = enumerate(self._sources)
        return {atom: Source("outer", 0, at) for at, atom in numbered if atom not in self._replacements}

    def new_symbol(self, name: str, value: int, source: Source, typical: int = 1) -> int:
        made = sizes.symbol(name, typical, signed=source.kind == "item")
        (atom,) = sizes.atoms_of(made)
        self._values[atom], self._sources[atom] = value, source
        return made  # type: ignore[return-value]

    def value(self, size: Any) -> Any:
        """As it is now, without a guard."""
        return sizes.evaluate(size, self._values, self._values.__getitem__)

    def describe(self, size: Expression) -> str:
        return str(self.value(size))

    def holds(self, relation: str, size: Expression) -> bool:
        """Whether the size is "zero", or "natural", which is zero or more."""
        if (question := (relation, size.key)) not in self._answers:
            self._answers[question] = self._answer(relation, size)
        return self._answers[question]

    def _answer(self, relation: str, size: Expression) -> bool:
        simple = self.simplify(size)
        if type(simple) is Expression:
            simple = _reduced(relation, simple)
        low, high = sizes.bounds(simple)
        if high < 0 or low > 0 or low == high or (relation == "natural" and low == 0):
            return low >= 0 if relation == "natural" else low == high == 0
        if relation == "zero" and (factors := _factors(simple)):
            return any(factor == 0 for factor in factors)
        key = relation, simple.key
        if key not in self._guards:
            answer = self._decide(relation, simple)
            self._guards[key] = relation, simple, answer
            if relation == "zero" and answer:
                self._solve(simple)
        return self._guards[key][2]

    def _decide(self, relation: str, size: Expression) -> bool:
        return bool(self.value(size) == 0 if relation == "zero" else self.value(size) >= 0)

    def _solve(self, zero: Expression) -> None:
        """Replaces the newest symbol that the equation gives in terms of the others."""
        lone = [monomial[0] for monomial, factor in zero.terms.items() if len(monomial) == 1 and abs(factor) == 1]
        for atom in sorted(lone, key=lambda atom: -atom.serial):
            solution = Expression({(atom,): 1}) - zero * zero.terms[atom,]
            keeps_bounds = sizes.bounds(solution)[0] >= atom.low
            if not atom.function and keeps_bounds and atom not in sizes.symbols_in([solution]):
                self._replacements[atom], self._simplified = solution, {}
                return

    def simplify(self, size: Any) -> Any:
        """In as few symbols as the guards allow."""
        if type(size) is not Expression or not self._replacements:
            return size
        for monomial in size.terms:
            for atom in monomial:
                if atom.function or atom in self._replacements:
                    return sizes.evaluate(size, self._simplified, self._replacement)
        return size

    def _replacement(self, atom: Atom) -> Any:
        return self.simplify(self._replacements[atom]) if atom in self._replacements else Expression({(atom,): 1})

    def fix(self, size: Expression) -> int:
        simple = self.simplify(size)
        if type(simple) is not Expression:
            return int(simple)
        if not self._may_fix:
            raise NotFixedError
        value = int(self.value(simple))
        self.holds("zero", simple - value)
        return value

    @contextmanager
    def keeping_symbolic(self) -> Iterator[None]:
        """Meanwhile, code that needs a size's number raises NotFixedError."""
        before, self._may_fix = self._may_fix, False
        try:
            yield
        finally:
            self._may_fix = before

    def link(self, owner: object, address: int, size: Expression) -> int:
        self._links.append((owner, address, size))
        return int(self.value(size))

    def program(self, results: Iterable[int], outer: SizeProgram | None = None) -> SizeProgram:
        """What checks the guards in C, computes `results`, and sets the kernels' linked fields."""
        results, guards = list(results), list(self._guards.values())
        symbols = list(self._sources)
        if outer is not None:
            used = sizes.symbols_in([*results, *(size for _, size, _ in guards), *(size for *_, size in self._links)])
            symbols = [atom for atom in symbols if atom in used]
        code = _Code(symbols)
        for relation, size, answer in guards:
            if relation == "zero":
                code.add("zero" if answer else "nonzero", code.slot(size))
            else:
                code.add("natural", code.slot(size if answer else -1 - size))
        links = [(owner, address, code.slot(size)) for owner, address, size in self._links]
        sources = [self._sources[atom] for atom in symbols]
        program = SizeProgram(sources, list(map(code.slot, results)), code.instructions, links, outer)
        if not program.accepts([self._values[atom] for atom in symbols]):
            raise NotFixedError  # a product is beyond int64
        return program


class _Code:
    """Instructions whose results take the slots after the symbols', one each."""

    def __init__(self, symbols: list[Atom]) -> None:
        self.instructions: list[tuple[str, int, int]] = []
        self._slots: dict[object, int] = {atom: slot for slot, atom in enumerate(symbols)}
        self._first = len(symbols)

    def add(self, operation: str, a: int, b: int = 0) -> int:
        key = operation, a, b
        if key not in self._slots:
            self._slots[key] = self._first + len(self.instructions)
            self.instructions.append(key)
        return self._slots[key]

    def slot(self, size: Any) -> int:
        if type(size) is not Expression:
            if not -(2**63) <= size < 2**63:
                raise NotFixedError
            return self.add("constant", int(size))
        if size.key not in self._slots:
            total, *terms = (self._term(*term) for term in size.terms.items())
            for term in terms:
                total = self.add("add", total, term)
            self._slots[size.key] = total
        return self._slots[size.key]

    def _term(self, monomial: sizes.Monomial, factor: int) -> int:
        for atom in monomial:
            if atom not in self._slots:
                self._slots[atom] = self.add(atom.function, *map(self.slot, atom.operands))
        factors = [self._slots[atom] for atom in monomial]
        if factor != 1 or not factors:
            factors.append(self.slot(factor))
        product = factors[0]
        for slot in factors[1:]:
            product = self.add("mul", product, slot)
        return product
