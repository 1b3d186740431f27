"""Ways to make an operator's inputs, arguments and wiring wrong."""

import math
from dataclasses import dataclass

import numpy as np

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.operator import ITEM_LIMIT
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64]
HUGE_SIZES = [2**20, 2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**55]
WRONG_INTS = [0, 0, 1, 1, 2, 3, 4, 7, 33, -1, -1, -2, -7, 2**16, 2**31 - 1, 2**31, -(2**31), 2**32, 2**32 + 1]
WRONG_INTS += [2**40, 2**61, 2**62, -(2**62), 2**63 - 1, -(2**63)]
WRONG_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, 1e4, 3e9, -3e9, 1e19, 1e-40, 3e38, -3e38]
WRONG_FLOATS += [math.nan, math.nan, math.inf, -math.inf]
WRONG_TEXTS = [b"", b"text", b"NHWC", b"NCHW", b"\xff\xfe", b"a\0b", b"%s{}", b"x" * 300]  # none leaves the folder
WRONG_ITEMS = {"ints": WRONG_INTS, "floats": WRONG_FLOATS, "strings": WRONG_TEXTS}
FIELDS = {
    "int": "i",
    "bool": "i",
    "float": "f",
    "str": "s",
    "bytes": "s",
    "tuple[int, ...]": "ints",
    "tuple[float, ...]": "floats",
    "tuple[str, ...]": "strings",
    "tuple[bytes, ...]": "strings",
    "caffe2_pb2.NetDef": "n",
}
MOST_ITEMS = 1 << 17  # of a spoilt input


@dataclass
class Spoilt:
    """An operator and what to feed for it: arrays, bytes for a blob that is no tensor, and None for an empty one."""

    definition: caffe2_pb2.OperatorDef
    fed: dict

    def arrays(self, kinds="fiubO"):
        return [name for name, value in self.fed.items() if isinstance(value, np.ndarray) and value.dtype.kind in kinds]

    def __str__(self):
        def shown(value):
            if not isinstance(value, np.ndarray):
                return repr(value)
            items = f"({' '.join(map(str, value.flat))})" if 0 < value.size <= 8 else ""
            return f"{value.dtype}{list(value.shape)}{items}"

        definition = self.definition
        inputs = [f"{name}: {shown(self.fed[name])}" if name in self.fed else name for name in definition.input]
        arguments = [f"{given.name}={' '.join(str(given).split()[2:])[:150]}" for given in definition.arg]
        return f"{definition.type}({', '.join(inputs + arguments)}) -> {list(definition.output)}"


def resized(array, shape):
    """With the items repeated as needed. A shape that is too large for a tensor or for a quick run changes nothing."""
    size = math.prod(shape)
    if size > MOST_ITEMS or len(shape) > RANK_LIMIT or math.prod(filter(None, shape)) > ITEM_LIMIT:
        return array
    if array.size:
        return np.resize(array, size).reshape(shape)
    return np.full(shape, b"" if array.dtype == object else 0, array.dtype)


def converted(array, dtype):
    if dtype is object:
        return np.array([b"%r" % item for item in array.ravel().tolist()], object).reshape(array.shape)
    return (np.ones(array.shape) if array.dtype == object else array).astype(dtype)


def wrong_rank(rng, array):
    shape, at = list(array.shape), rng.randrange(array.ndim + 1)
    shapes = [[*shape[:at], rng.choice([1, 1, 2]), *shape[at:]], shape[:at] + shape[at + 1 :], shape[::-1]]
    return resized(
        array, rng.choice([*shapes, [array.size], [], shape + [1] * rng.choice([3, 6, RANK_LIMIT - array.ndim])])
    )


def wrong_dtype(rng, array):
    return converted(array, rng.choice([*FLOATS, *INTEGERS, np.bool_, object]))


def other_size(rng, size):
    return rng.choice([0, 0, 1, 2, max(size - 1, 0), size + 1, 3 * size, 17, 67])


def wrong_size(rng, array):
    shape = list(array.shape) or [1]
    axis = rng.randrange(len(shape))
    shape[axis] = other_size(rng, shape[axis])
    return resized(array, shape)


def wrong_values(rng, array):
    """In a few items, or in all."""
    if not array.size or array.dtype.kind not in "iufb":
        return array
    items = array.flatten()
    for _ in range(rng.randint(1, 2)):
        at = rng.choice([0, -1, rng.randrange(items.size), rng.randrange(items.size), slice(None)])
        if array.dtype.kind == "f":
            items[at] = np.float64(rng.choice([*WRONG_FLOATS, 1e300])).astype(array.dtype)
        else:
            near = int(items.max()) // 2 * 2 + rng.choice([1, 2]) if items.max() < 2**62 else 0
            items[at] = np.int64(rng.choice([*WRONG_INTS, *[near] * 6])).astype(array.dtype)
    return items.reshape(array.shape)


def wrapping_values(rng, array):
    """Changes that cancel in a sum, or in one that overflows, or that vanish when an item is cut to 32 bits."""
    if array.dtype not in (np.int32, np.int64):
        return wrong_values(rng, array)
    items, top = array.flatten(), 2 ** (8 * array.itemsize - 1)
    changes = rng.choice([[1, -1], [9, -9], [top // 2, -top // 2], [top // 2] * 4, [top - 9, top - 9, 18], [2**32]])
    for at, change in zip(rng.sample(range(items.size), min(items.size, len(changes))), changes):
        items[at] = (int(items[at]) + change + top) % (2 * top) - top
    return items.reshape(array.shape)


def in_one_input(spoil_array, kinds="fiubO"):
    def spoil_input(rng, spoilt):
        if names := spoilt.arrays(kinds):
            name = rng.choice(names)
            spoilt.fed[name] = spoil_array(rng, spoilt.fed[name])

    return spoil_input


def _sizes(spoilt):
    return sorted({size for name in spoilt.arrays() for size in spoilt.fed[name].shape}) or [1]


def _replace_sizes(spoilt, replacements):
    for name in spoilt.arrays():
        array = spoilt.fed[name]
        spoilt.fed[name] = resized(array, [replacements.get(size, size) for size in array.shape])


def agreeing_sizes(rng, spoilt):
    """One size changes in every input that has it, which gets past the comparisons of shapes."""
    size = rng.choice(_sizes(spoilt))
    _replace_sizes(spoilt, {size: other_size(rng, size)})


def hollow_inputs(rng, spoilt):
    """No items, but huge other dimensions: in every input with the chosen sizes, or in one alone."""
    if rng.random() < 0.7:
        sizes = _sizes(spoilt)
        replacements = {size: rng.choice([size, 0, rng.choice(HUGE_SIZES)]) for size in sizes}
        _replace_sizes(spoilt, replacements | {rng.choice(sizes): rng.choice(HUGE_SIZES), rng.choice(sizes): 0})
    elif names := spoilt.arrays():
        name = rng.choice(names)
        shape = [*spoilt.fed[name].shape, 1, 1][: max(spoilt.fed[name].ndim, 2)]
        zero, huge = rng.sample(range(len(shape)), 2)
        shape[zero], shape[huge] = 0, rng.choice(HUGE_SIZES)
        spoilt.fed[name] = resized(spoilt.fed[name], shape)


def agreeing_ranks(rng, spoilt):
    change = rng.choice([lambda s: s[1:], lambda s: s[:-1], lambda s: (1, *s), lambda s: (*s, 2), lambda s: (*s, 0)])
    ranks = {name: spoilt.fed[name].ndim for name in spoilt.arrays()}
    for name, rank in ranks.items():
        if rank == max(ranks.values()):
            spoilt.fed[name] = resized(spoilt.fed[name], change(spoilt.fed[name].shape))


def agreeing_dtypes(rng, spoilt):
    kinds, dtype = rng.choice([("f", rng.choice([*FLOATS, np.int32, np.int64, object])), ("iu", rng.choice(INTEGERS))])
    for name in spoilt.arrays(kinds):
        spoilt.fed[name] = converted(spoilt.fed[name], dtype)


def no_tensor(rng, spoilt):
    if spoilt.definition.input:
        spoilt.fed[rng.choice(spoilt.definition.input)] = rng.choice([None, b"text", np.ones(2, np.float32)])


def _spoil_list(rng, items, wrong):
    way = rng.randrange(6)
    if not items:
        items.extend(rng.choice(wrong) for _ in range(rng.choice([0, 1, 2, 2, 3, 4, 20])))
    elif way == 0:
        del items[rng.randrange(len(items))]
    elif way == 1:
        items.append(rng.choice([*items, rng.choice(wrong)]))
    elif way == 2:
        items[:] = [rng.choice(wrong)] * len(items)
    else:
        items[rng.randrange(len(items))] = rng.choice([*wrong, *items])


def _spoil_net(rng, net):
    if not net.op:
        net.op.add(type=rng.choice(["Relu", "Unknown"]), input=["in0"], output=["out0"])
    elif rng.random() < 0.3:
        del net.op[rng.randrange(len(net.op))]
    else:
        inner = rng.choice(net.op)
        inner.type = rng.choice([inner.type, inner.type, "Alias", "Free", "Shape", "Transpose", "Concat"])
        rng.choice([wrong_counts, aliased_outputs, repeated_inputs])(rng, Spoilt(inner, {}))


def wrong_argument(rng, spoilt):
    """Mostly a wrong value of the right type, sometimes another type or none."""
    definition = spoilt.definition
    declared = {each.name: each.kind for each in registry.find(definition.type).arguments().values()}
    declared.pop("loop_net", None)  # a While with another body may rightly never end
    if not declared:
        return wrong_counts(rng, spoilt)
    name = rng.choice([*declared, *(given.name for given in definition.arg if given.name in declared)])
    given = next((given for given in definition.arg if given.name == name), None) or definition.arg.add(name=name)
    field = FIELDS.get(declared[name])
    if rng.random() < 0.05:
        definition.arg.remove(given)
    elif field is None or rng.random() < 0.1:
        value = rng.choice(rng.choice(list(WRONG_ITEMS.values())))
        given.CopyFrom(make_argument(name, rng.choice([value, value, value, [value], [], caffe2_pb2.NetDef()])))
    elif field == "n":
        _spoil_net(rng, given.n)
    elif field in WRONG_ITEMS:
        _spoil_list(rng, getattr(given, field), WRONG_ITEMS[field])
    else:
        wrong = [0, 1] if declared[name] == "bool" else {"i": WRONG_INTS, "f": WRONG_FLOATS, "s": WRONG_TEXTS}[field]
        given.CopyFrom(make_argument(name, rng.choice(wrong)))
    return None


def wrong_counts(rng, spoilt):
    inputs, outputs = spoilt.definition.input, spoilt.definition.output
    way = rng.randrange(4)
    if way < 2:
        names = (inputs, outputs)[way]
        del names[rng.choice([-1, -1, -1, 0, 1]) :]
    elif way == 2:
        outputs.extend(f"extra{len(outputs) + at}" for at in range(rng.choice([1, 1, 2, 5])))
    else:
        for _ in range(rng.choice([1, 1, 2, 5])):
            inputs.append(name := f"more{len(inputs)}")
            spoilt.fed[name] = rng.choice([*spoilt.fed.values(), np.ones(1, np.float32), np.ones(1, np.int32)])


def aliased_outputs(rng, spoilt):
    inputs, outputs = spoilt.definition.input, spoilt.definition.output
    for _ in range(rng.randint(1, 2) if outputs else 0):
        outputs[rng.randrange(len(outputs))] = rng.choice([*inputs, *inputs, rng.choice(outputs)])


def repeated_inputs(rng, spoilt):
    inputs = spoilt.definition.input
    first = spoilt.definition.type == "While"  # which needs the condition that its body writes
    if len(inputs) > first:
        inputs[rng.randrange(first, len(inputs))] = rng.choice(inputs)


# Each way, and how often it is chosen.
WAYS = {
    in_one_input(wrong_rank): 6,
    in_one_input(wrong_dtype): 5,
    in_one_input(wrong_size): 8,
    in_one_input(wrong_values, "f"): 8,
    in_one_input(wrong_values, "iub"): 10,
    in_one_input(wrapping_values, "i"): 6,
    agreeing_sizes: 10,
    agreeing_ranks: 4,
    agreeing_dtypes: 4,
    hollow_inputs: 10,
    no_tensor: 1,
    wrong_argument: 24,
    wrong_counts: 4,
    aliased_outputs: 6,
    repeated_inputs: 3,
}


def spoil(rng, good):
    """A copy with one to three things changed."""
    spoilt = Spoilt(caffe2_pb2.OperatorDef(), dict(good.fed))
    spoilt.definition.CopyFrom(good.definition)
    changes = rng.choice([1, 1, 1, 2, 2, 3])
    with np.errstate(all="ignore"):
        while changes > 0 or (spoilt.definition == good.definition and not refed(spoilt, good)):
            rng.choices(list(WAYS), WAYS.values())[0](rng, spoilt)
            changes -= 1
    return spoil(rng, good) if may_never_end(spoilt) else spoilt


def may_never_end(spoilt):
    """An ONNXWhile rightly goes on unless a small count bounds it."""
    definition = spoilt.definition
    if definition.type != "ONNXWhile" or not definition.input:
        return False
    most = spoilt.fed.get(definition.input[0])
    is_counted = any(given.name == "has_trip_count" and given.i for given in definition.arg)
    return not is_counted or (isinstance(most, np.ndarray) and most.dtype.kind == "i" and (most > 10).any())


def refed(spoilt, good):
    """What `spoilt` feeds differently."""
    return {name: value for name, value in spoilt.fed.items() if name not in good.fed or value is not good.fed[name]}
