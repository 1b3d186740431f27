"""Symbolic sizes: expressions that stand in for ints, so that one `infer` or `cpu` serves many shapes.

Arithmetic gives another expression. A comparison is answered by the active ShapeEnv, which notes it as a guard: what
was worked out holds for all the sizes that pass the guards. Code that needs the number itself gets it too, and the
guard is then that the size stays the same.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np

LARGEST = 2**59
MOST_ITEMS = 64  # of a tensor whose items are sizes
# Beyond these an expression would cost more to work with than to learn by running.
MOST_TERMS, MOST_FACTORS, DEEPEST = 48, 16, 40


class NotFixedError(Exception):
    """A size cannot stay symbolic here."""


def _scale(size: int, factor_bits: int) -> int:
    return int(np.float32(size * float(np.int64(factor_bits).view(np.float64))))


# What a polynomial cannot express. _ext/sizes.pyx has the same functions.
FUNCTIONS: dict[str, Callable[..., int]] = {
    "div": operator.floordiv,
    "max": max,
    "sqrt": math.isqrt,
    "scale": _scale,
}


class Atom:
    """A symbol, or one of FUNCTIONS on operands. Equal atoms are one object."""

    __slots__ = ("__weakref__", "depth", "function", "high", "low", "name", "operands", "serial", "typical")
    _serials = itertools.count()

    def __init__(self, function: str, operands: tuple[Any, ...], low: float, high: float) -> None:
        self.function, self.operands, self.low, self.high = function, operands, low, high
        self.serial, self.name, self.typical = next(self._serials), "", 1
        self.depth: int = 1 + max((atom.depth for operand in operands for atom in atoms_of(operand)), default=0)
        if self.depth > DEEPEST:
            raise NotFixedError


Monomial = tuple[Atom, ...]  # in the order of their serials
Terms = Mapping[Monomial, int]
_atoms: WeakValueDictionary[object, Atom] = WeakValueDictionary()
_serial = operator.attrgetter("serial")


class Oracle(Protocol):
    """What an expression asks of the active ShapeEnv."""

    def holds(self, relation: str, size: Expression) -> bool: ...
    def fix(self, size: Expression) -> int: ...
    def value(self, size: Expression) -> int: ...
    def describe(self, size: Expression) -> str: ...
    def link(self, owner: object, address: int, size: Expression) -> int: ...


active: ContextVar[Oracle | None] = ContextVar("shape_env", default=None)


def _oracle() -> Oracle:
    if (found := active.get()) is None:
        raise NotFixedError
    return found


def _fixing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(_oracle().fix(self), *others)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: function(other, _oracle().fix(self))


def _comparison(function: Callable[[Any, Any], bool], decide: Callable[[Any], bool]) -> Callable[..., Any]:
    def compare(self: Expression, other: Any) -> Any:
        if isinstance(other, _WHOLE):
            return decide(self - other)
        if isinstance(other, float) and math.isinf(other):
            return function(0, other)
        return function(int(self), other) if isinstance(other, _OTHER_NUMBERS) else NotImplemented

    return compare


def _is_zero(size: Any) -> bool:
    if type(size) is not Expression:
        return bool(size == 0)
    low, high = size.bounds
    return low <= 0 <= high and _oracle().holds("zero", size)


def _is_natural(size: Any) -> bool:
    if type(size) is not Expression:
        return bool(size >= 0)
    low, high = size.bounds
    return low >= 0 or (high >= 0 and _oracle().holds("natural", size))


class Expression:
    """A polynomial in atoms with whole coefficients; never a constant, which is an int. Annotations call it an int."""

    __slots__ = ("_bounds", "key", "terms")
    __array_ufunc__ = None  # NumPy leaves `array * expression` to the methods below

    def __init__(self, terms: Terms) -> None:
        if len(terms) > MOST_TERMS:
            raise NotFixedError
        self.terms, self.key = terms, frozenset(terms.items())
        self._bounds: tuple[float, float] | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        if self._bounds is None:
            low: float = 0
            high: float = 0
            for monomial, factor in self.terms.items():
                least, most = sorted(factor * bound for bound in _bounds_of(monomial))
                low, high = low + least, high + most
            self._bounds = low, high
        return self._bounds

    def __add__(self, other: Any) -> Any:
        return _sum(self, other, 1) if isinstance(other, _WHOLE) else int(self) + other

    def __sub__(self, other: Any) -> Any:
        return _sum(self, other, -1) if isinstance(other, _WHOLE) else int(self) - other

    def __rsub__(self, other: Any) -> Any:
        return _sum(other, self, -1) if isinstance(other, _WHOLE) else other - int(self)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, _WHOLE):
            return int(self) * other
        if type(other) is not Expression:
            return self if other == 1 else _made({key: factor * int(other) for key, factor in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for (left, a), (right, b) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = tuple(sorted(left + right, key=_serial))
            if len(monomial) > MOST_FACTORS:
                raise NotFixedError
            terms[monomial] = terms.get(monomial, 0) + a * b
        return _made(terms)

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, other) if isinstance(other, _WHOLE) else int(self) // other

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(other, self) if isinstance(other, _WHOLE) else other // int(self)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return not _is_zero(self)

    __radd__, __rmul__ = __add__, __mul__
    __eq__ = _comparison(operator.eq, _is_zero)
    __ne__ = _comparison(operator.ne, lambda difference: not _is_zero(difference))
    __ge__ = _comparison(operator.ge, _is_natural)
    __gt__ = _comparison(operator.gt, lambda difference: _is_natural(difference - 1))
    __le__ = _comparison(operator.le, lambda difference: not _is_natural(difference - 1))
    __lt__ = _comparison(operator.lt, lambda difference: not _is_natural(difference))
    __index__ = __int__ = _fixing(int)
    __float__, __hash__, __pow__ = _fixing(float), _fixing(hash), _fixing(pow)
    __truediv__, __rtruediv__ = _fixing(operator.truediv), _reflected(operator.truediv)

    def linked(self, owner: object, address: int) -> int:
        """Its present value, for a kernel's field. The field will follow it; see `Sized.link`."""
        return _oracle().link(owner, address, self)

    def __repr__(self) -> str:
        oracle = active.get()
        return formula(self) if oracle is None else oracle.describe(self)

    def __format__(self, form: str) -> str:
        text = repr(self)
        return format(int(text), form) if text.lstrip("-").isdecimal() else text


_WHOLE = (Expression, int, np.integer, np.bool_)
_OTHER_NUMBERS = (float, np.floating, np.ndarray)


def _bounds_of(monomial: Monomial) -> tuple[float, float]:
    if len(monomial) == 1:
        return monomial[0].low, monomial[0].high
    if any(atom.low < 0 for atom in monomial):
        return -math.inf, math.inf
    return math.prod(atom.low for atom in monomial), math.prod(atom.high for atom in monomial)


def bounds(size: Any) -> tuple[float, float]:
    return size.bounds if type(size) is Expression else (size, size)


def terms_of(size: Any) -> Terms:
    return size.terms if type(size) is Expression else {(): int(size)}


def atoms_of(size: Any) -> list[Atom]:
    return [atom for monomial in size.terms for atom in monomial] if type(size) is Expression else []


def key_of(size: Any) -> object:
    """Hashable, and equal for sizes that are written alike."""
    return size.key if type(size) is Expression else size


def _made(terms: Terms) -> Any:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expression(terms) if any(terms) else terms.get((), 0)


def _sum(a: Any, b: Any, sign: int) -> Any:
    terms = dict(terms_of(a))
    for monomial, factor in terms_of(b).items():
        terms[monomial] = terms.get(monomial, 0) + sign * factor
    return _made(terms)


def _call(function: str, operands: tuple[Any, ...], low: float, high: float) -> Any:
    if low == high:
        return int(low)
    key = function, *map(key_of, operands)
    if (atom := _atoms.get(key)) is None:
        atom = _atoms.setdefault(key, Atom(function, operands, low, high))
    return Expression({(atom,): 1})


def exact_quotient(a: Any, b: Any) -> Any:
    """By long division, without a guard; None if that leaves a remainder."""

    def rank(monomial: Monomial) -> tuple[int, list[int]]:
        return len(monomial), [atom.serial for atom in reversed(monomial)]

    divisor = terms_of(b)
    leading, quotient = max(divisor, key=rank), 0
    while type(a) is Expression or a:
        monomial, factor = max(terms_of(a).items(), key=lambda term: rank(term[0]))
        if not divisor[leading] or factor % divisor[leading]:
            return None
        rest = list(monomial)
        for atom in leading:
            if atom not in rest:
                return None
            rest.remove(atom)
        term = _made({tuple(rest): factor // divisor[leading]})
        quotient, a = quotient + term, a - term * b
    return quotient


def _quotient(a: Any, b: Any) -> Any:
    if not b:
        raise ZeroDivisionError("integer division or modulo by zero")
    if type(b) is Expression:
        exact, (low, high) = exact_quotient(a, b), bounds(a)
        limits = (0, high) if low >= 0 and b.bounds[0] >= 0 else (-math.inf, math.inf)
        return _call("div", (a, b), *limits) if exact is None else exact
    if b < 0:
        a, b = -a, -b
    b, terms = int(b), terms_of(a)
    whole = _made({monomial: factor // b for monomial, factor in terms.items() if factor % b == 0 or not monomial})
    rest = {monomial: factor for monomial, factor in terms.items() if monomial and factor % b}
    if not rest:
        return whole
    common = math.gcd(b, *rest.values())
    b, offset = b // common, terms.get((), 0) % b // common
    rest = {monomial: factor // common for monomial, factor in rest.items()}
    (first, *others), factor = next(iter(rest.items()))
    if (len(rest), factor, others, first.function) == (1, 1, [], "div") and type(first.operands[1]) is int:
        inner, divisor = first.operands
        return whole + _quotient(inner + offset * divisor, divisor * b)
    a = _made({**rest, (): offset})
    return whole + _call("div", (a, b), *(bound if math.isinf(bound) else bound // b for bound in a.bounds))


def symbol(name: str, typical: int = 1, *, signed: bool = False) -> Expression:
    """A new one. A choice that must not depend on the size is made for the `typical` one."""
    atom = Atom("", (), -math.inf if signed else 0, math.inf if signed else LARGEST)
    atom.name, atom.typical = name, typical
    return Expression({(atom,): 1})


def is_fixed(*sizes: object) -> bool:
    return Expression not in map(type, sizes)


def fixed_product(sizes: Iterable[Any]) -> int:
    """Of those that are numbers other than zero."""
    product = 1
    for size in sizes:
        if type(size) is not Expression and size:
            product *= size
    return product


def same(a: int | None, b: int | None) -> bool:
    """Whether two sizes are equal whatever the symbols are. Unlike `==`, it adds no guard."""
    return a is b or key_of(a) == key_of(b)


def same_shape(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return a is b or (len(a) == len(b) and all(map(same, a, b)))


def maximum(a: Any, b: Any) -> int:
    """Unlike `max`, it adds no guard."""
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if low >= 0 else b  # type: ignore[no-any-return]
    return _call("max", (a, b), *map(max, bounds(a), bounds(b)))  # type: ignore[no-any-return]


def minimum(a: int, b: int) -> int:
    return -maximum(-a, -b)


def ceil_div(a: int, b: int) -> int:
    """For a positive `b`."""
    return (a + b - 1) // b


def is_positive(size: int) -> int:
    """1 or 0, without a guard."""
    return minimum(maximum(size, 0), 1)


def square_root(size: int) -> int:
    return math.isqrt(size) if is_fixed(size) else _call("sqrt", (size,), 0, math.inf)


def times_float32(size: int, factor: float) -> int:
    """The product with a positive factor, rounded to float32 and then down."""
    bits = int(np.float64(factor).view(np.int64))
    return _scale(size, bits) if is_fixed(size) else _call("scale", (size, bits), 0, math.inf)


def broadcast_size(m: int, n: int) -> int | None:
    """By NumPy's rule, or None if they don't fit. It asks whether a size is 1 only if they differ."""
    if m is n:
        return m
    if same(m, 1) or same(n, 1):
        return n if same(m, 1) else m
    if m == n:
        return n if is_fixed(n) else m
    return n if m == 1 else m if n == 1 else None


_REBUILDERS: dict[str, Callable[..., Any]] = {
    "div": operator.floordiv,
    "max": maximum,
    "sqrt": square_root,
    "scale": lambda size, bits: times_float32(size, float(np.int64(bits).view(np.float64))),
}


def evaluate(size: Any, values: dict[Atom, Any], missing: Callable[[Atom], Any]) -> Any:
    """With numbers or expressions in place of the symbols. `values` also remembers the other atoms' results."""
    if type(size) is not Expression:
        return size
    total = 0
    for monomial, term in size.terms.items():
        for atom in monomial:
            if atom not in values and atom.function:
                operands = [evaluate(operand, values, missing) for operand in atom.operands]
                values[atom] = (FUNCTIONS if is_fixed(*operands) else _REBUILDERS)[atom.function](*operands)
            elif atom not in values:
                values[atom] = missing(atom)
            term = values[atom] * term
        total = term + total
    return total


def present(size: int) -> int:
    """As it is now, without a guard. Only a choice that changes no result may rest on it."""
    return size if is_fixed(size) else _oracle().value(size)  # type: ignore[arg-type]


def typical(size: int) -> int:
    """At least 1."""
    if type(size) is int:
        return max(1, size)
    try:
        return max(1, int(evaluate(size, {}, operator.attrgetter("typical"))))
    except (ZeroDivisionError, ValueError, OverflowError):
        return 1


def symbols_in(sizes: Iterable[Any]) -> set[Atom]:
    seen: set[Atom] = set()
    pending = [atom for size in sizes if type(size) is Expression for atom in atoms_of(size)]
    while pending:
        if (atom := pending.pop()) not in seen:
            seen.add(atom)
            pending += [inner for operand in atom.operands for inner in atoms_of(operand)]
    return {atom for atom in seen if not atom.function}


def formula(size: Any, depth: int = 3) -> str:
    """For people to read; what is nested deeply is left out."""

    def word(atom: Atom) -> str:
        operands = (formula(operand, depth - 1) for operand in atom.operands) if depth else ["..."]
        return f"{atom.function}({', '.join(operands)})" if atom.function else atom.name

    parts = []
    for monomial, factor in sorted(terms_of(size).items(), key=lambda term: -len(term[0])):
        words = [word(atom) for atom in monomial]
        parts.append("*".join(words if factor == 1 and words else [str(factor), *words]))
    return " + ".join(parts).replace("+ -", "- ")
