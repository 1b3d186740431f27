"""Random convolutional nets, with in-place operators and reused names."""

from nets import Model


class RandomNet:
    def __init__(self, seed):
        self.m = Model(seed)
        self.order = "NHWC" if seed % 5 == 0 else "NCHW"
        self.axis = 3 if self.order == "NHWC" else 1
        self.channels = self.pick(1, 3, 3, 8, 20)
        self.blobs = {self.m.input(*self.shape(1, 1, 1)): (self.channels, 0)}  # channels, and times halved
        for _ in range(self.pick(3, 8, 14)):
            self.grow()

    def pick(self, *options):
        return options[self.m.rng.integers(len(options))]

    def shape(self, batch, height, width):
        return (batch, height, width, self.channels) if self.axis == 3 else (batch, self.channels, height, width)

    def grow(self):
        x = self.pick(*list(self.blobs)[-2:], self.pick(*self.blobs))
        self.to = self.pick(None, None, None, x, self.pick(*self.blobs))
        rule = self.pick(
            *[self.convolve] * 3, self.depthwise, self.pool, *[self.map] * 3, self.add, self.join, self.other
        )
        y, *form = rule(x, *self.blobs[x])
        self.blobs.pop(y, None)
        self.blobs[y] = tuple(form)

    def divisor(self, channels):
        return self.pick(*(group for group in (1, 1, 2, 3, 4) if channels % group == 0))

    def convolve(self, x, channels, halved):
        group, stride, kernel, dilation = (
            self.divisor(channels),
            self.pick(1, 1, 2),
            self.pick(1, 1, 3, 3, 5),
            self.pick(1, 1, 1, 2),
        )
        outputs = group * self.pick(1, 5, 8, 24, 35)
        settings = {
            "stride": stride,
            "dilation": dilation,
            "pad": kernel // 2 * dilation,
            "bias": self.pick(True, False),
        }
        y = self.m.conv(x, channels, outputs, kernel, group, order=self.order, to=self.to, **settings)
        return y, outputs, halved + stride - 1

    def depthwise(self, x, channels, halved):
        stride, members = self.pick(1, 2), self.pick(*(size for size in (1, 1, 2, 4) if channels % size == 0))
        kernel, dilation = self.pick((3, 1), (3, 1), (3, 2), (5, 1), (7, 1))
        settings = {"stride": stride, "dilation": dilation, "pad": kernel // 2 * dilation}
        y = self.m.conv(x, channels, channels, kernel, channels // members, order=self.order, to=self.to, **settings)
        return y, channels, halved + stride - 1

    def pool(self, x, channels, halved):
        stride, kind = self.pick(1, 2), self.pick(self.m.MaxPool, self.m.AveragePool)
        y = kind(x, kernel=3, pad=1, stride=stride, count_include_pad=self.pick(0, 1), order=self.order, to=self.to)
        return y, channels, halved + stride - 1

    def map(self, x, channels, halved):
        m, to = self.m, self.to
        y = self.pick(
            lambda: m.Relu(x, to=to),
            lambda: m.Relu(x, to=to),
            lambda: m.norm(x, channels, order=self.order, to=to),
            lambda: m.PRelu(x, m.weight(channels), order=self.order, to=to),
            lambda: m.Clip(x, min=-0.5, max=0.7, to=to),
            lambda: self.pick(m.Mul, m.Add, m.Sub)(x, m.weight(channels), broadcast=1, axis=self.axis, to=to),
            lambda: m.Scale(x, scale=-0.5, to=to),
        )()
        return y, channels, halved

    def add(self, x, channels, halved):
        alike = [name for name, form in self.blobs.items() if form == (channels, halved)]
        kind, count = self.pick((self.m.Add, 1), (self.m.Sum, 1), (self.m.Sum, 2), (self.m.Max, 1), (self.m.SumRelu, 1))
        return kind(x, *(self.pick(*alike) for _ in range(count)), to=self.to), channels, halved

    def join(self, x, channels, halved):
        alike = [name for name, form in self.blobs.items() if form[1] == halved]
        parts = [self.pick(*alike) for _ in range(self.pick(1, 2))] + [x]
        return self.m.Concat(*parts, order=self.order, to=self.to), sum(self.blobs[p][0] for p in parts), halved

    def other(self, x, channels, halved):
        m, to, order = self.m, self.to, self.order
        filters = (channels, 3, 3, channels) if order == "NHWC" else (channels, channels, 3, 3)
        y = self.pick(
            lambda: m.ChannelShuffle(x, group=self.divisor(channels), order=order, to=to),
            lambda: m.ChannelShuffle(x, group=self.divisor(channels), order=order, to=to),
            lambda: m.Sigmoid(x, to=to),
            lambda: m.Transpose(self.pick(m.Tanh, m.Copy)(m.Transpose(x, axes=[0, 2, 3, 1])), axes=[0, 3, 1, 2], to=to),
            lambda: m.Dropout(x, is_test=1, to=to),
            lambda: m.LRN(x, size=3, alpha=0.2, beta=0.75, order=order, to=to),
            lambda: m.ConvTranspose(x, m.weight(*filters, low=-0.1, high=0.1), pad=1, order=order, to=to),
            lambda: m.ResizeLike(m.Tanh(m.Flatten(x)), x, to=to),
            lambda: m.MaxPool(m.PadImage(x, pad=1, mode="edge", order=order), kernel=3, order=order, to=to),
        )()
        return y, channels, halved
