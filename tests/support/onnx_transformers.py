"""Small ONNX transformers with seeded weights, in the spellings that exporters give the real ones."""

import numpy as np
from onnx_tools import parse

WIDTH, HEADS, WORDS = 24, 4, 30
DEPTH = WIDTH // HEADS


class _Text:
    """The nodes of a graph, and their constants."""

    def __init__(self):
        self.lines, self.constants, self._random = [], {}, np.random.default_rng(0)

    def __call__(self, kind, *inputs, name=None, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        settings = ", ".join(f"{key} = {value!r}".replace("'", '"') for key, value in attributes.items())
        name = name or f"v{len(self.lines)}"
        self.lines.append(f"{name} = {kind}{settings and f'<{settings}>'}({', '.join(names)})")
        return name

    def constant(self, value):
        array = np.asarray(value)
        self.constants[name := f"c{len(self.constants)}"] = (
            array.astype(np.float32) if array.dtype.kind == "f" else array
        )
        return name

    def weight(self, *shape):
        return self.constant(self._random.standard_normal(shape) / np.sqrt(shape[0]))

    def linear(self, x, inputs=WIDTH, outputs=WIDTH):
        return self("Add", self("MatMul", x, self.weight(inputs, outputs)), self.weight(outputs))

    def heads(self, x, count=HEADS):
        return self(
            "Transpose", self("Reshape", self.linear(x, WIDTH, count * DEPTH), [0, 0, count, DEPTH]), perm=[0, 2, 1, 3]
        )

    def attend(self, q, k, v, mask=None, *, zeroes_nan=False):
        scores = self("Div", self("MatMul", q, self("Transpose", k, perm=[0, 1, 3, 2])), np.sqrt(DEPTH))
        weights = self("Softmax", self("Add", scores, mask) if mask else scores, axis=-1)
        if zeroes_nan:
            weights = self("Where", self("IsNaN", weights), 0.0, weights)
        mixed = self("Transpose", self("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.linear(self("Reshape", mixed, [0, 0, WIDTH]))

    def expand(self, x):
        """The block after attention, with Gelu spelt out."""
        x = self.linear(x, WIDTH, 2 * WIDTH)
        gelu = self("Mul", self("Mul", x, self("Add", self("Erf", self("Div", x, np.sqrt(2))), 1.0)), 0.5)
        return self.linear(gelu, 2 * WIDTH)

    def norm(self, x):
        return self("LayerNormalization", x, self("Add", self.weight(WIDTH), 1.0), self.weight(WIDTH))

    def rms_norm(self, x):
        root = self("Sqrt", self("Add", self("ReduceMean", self("Pow", x, 2.0), [-1]), 1e-5))
        return self("Mul", self("Add", self.weight(WIDTH), 1.0), self("Mul", x, self("Reciprocal", root)))

    def size(self, x, axis):
        return self("Shape", x, start=axis, end=axis + 1)

    def model(self, signature):
        return parse(signature + " {\n" + "\n".join(self.lines) + "\n}", **self.constants)


def encoder():
    """As MiniLM: learnt positions, a mask for padding, and the norms after the sums."""
    g = _Text()
    places = g("Slice", np.arange(80)[None], [0], g.size("ids", 1), [1])
    x = g.norm(g("Add", g("Gather", g.weight(WORDS, WIDTH), "ids"), g("Gather", g.weight(80, WIDTH), places)))
    mask = g("Mul", g("Sub", 1.0, g("Cast", g("Unsqueeze", "mask", [1, 2]), to=1)), -10000.0)
    for _ in range(2):
        x = g.norm(g("Add", x, g.attend(g.heads(x), g.heads(x), g.heads(x), mask)))
        x = g.norm(g("Add", x, g.expand(x)))
    g("Identity", x, name="y")
    return g.model(f"(int64[batch, tokens] ids, int64[batch, tokens] mask) => (float[batch, tokens, {WIDTH}] y)")


def decoder():
    """As Llama: RMSNorm, rotary embeddings, shared keys, a causal mask and a cache; then the best words."""
    g = _Text()
    past, x = g("Squeeze", g.size("past_keys", 2)), g("Gather", g.weight(WORDS, WIDTH), "ids")
    total = g("Add", past, g("Squeeze", g.size("ids", 1)))
    places = g("Unsqueeze", g("Range", past, total, 1), [1])
    angles = g("Mul", g("Cast", places, to=1), np.tile(0.1 ** np.arange(DEPTH // 2), 2))
    mask = g("Where", g("LessOrEqual", g("Range", 0, total, 1), places), 0.0, -np.inf)

    def rotated(x):
        first, second = (g("Slice", x, [start], [start + DEPTH // 2], [3]) for start in (0, DEPTH // 2))
        turned = g("Concat", g("Neg", second), first, axis=-1)
        return g("Add", g("Mul", x, g("Cos", angles)), g("Mul", turned, g("Sin", angles)))

    def repeated(x):
        return g("Reshape", g("Expand", g("Unsqueeze", x, [2]), [1, 1, 2, 1, 1]), [0, HEADS, -1, DEPTH])

    normed = g.rms_norm(x)
    keys = g("Concat", "past_keys", rotated(g.heads(normed, 2)), axis=2, name="keys")
    values = g("Concat", "past_values", g.heads(normed, 2), axis=2, name="values")
    x = g("Add", x, g.attend(rotated(g.heads(normed)), repeated(keys), repeated(values), mask, zeroes_nan=True))
    gate = g.linear(normed := g.rms_norm(x))
    x = g("Add", x, g.linear(g("Mul", g("Mul", gate, g("Sigmoid", gate)), g.linear(normed))))
    g("TopK", g.linear(g.rms_norm(x), WIDTH, WORDS), [3], name="scores, words")
    old, new = (f"float[batch, 2, {length}, {DEPTH}]" for length in ("past", "total"))
    return g.model(
        f"(int64[batch, tokens] ids, {old} past_keys, {old} past_values) => "
        f"(float[batch, tokens, 3] scores, int64[batch, tokens, 3] words, {new} keys, {new} values)"
    )


def vision():
    """As DINOv2: patches of 4 x 4, a class token, and positions that are resized to the image."""
    g = _Text()
    patches = g(
        "Conv", g("Pad", "image", [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), g.weight(WIDTH, 3, 4, 4), strides=[4, 4]
    )
    sizes = g("Concat", [1, WIDTH], g("Shape", patches, start=2), axis=0)
    patches = g("Add", patches, g("Resize", g.weight(1, WIDTH, 3, 3), '""', '""', sizes, mode="cubic"))
    token = g("Expand", g.weight(1, 1, WIDTH), g("Concat", g.size("image", 0), [1, 1], axis=0))
    x = g("Concat", token, g("Transpose", g("Reshape", patches, [0, WIDTH, -1]), perm=[0, 2, 1]), axis=1)
    for _ in range(2):
        normed = g.norm(x)
        x = g("Add", x, g.attend(g.heads(normed), g.heads(normed), g.heads(normed), zeroes_nan=True))
        x = g("Add", x, g.expand(g.norm(x)))
    g("Identity", g.linear(g("Gather", g.norm(x), 0, axis=1), WIDTH, 10), name="y")
    return g.model("(float[batch, 3, height, width] image) => (float[batch, 10] y)")
