"""Nets as PyTorch exports them, against PyTorch itself."""

import pytest
from harness import assert_alike
from nets import label
from onnx_tools import onnx  # noqa: F401

import caffe_lite

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")


class Classifier(nn.Module):
    """A little of ResNet, EfficientNet and ShuffleNet."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(3, 2, ceil_mode=True)
        )
        self.block = nn.Sequential(nn.ZeroPad2d((0, 2, 1, 1)), nn.Conv2d(8, 8, 3, groups=8), nn.SiLU())
        self.gate = nn.Sequential(nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
        self.last = nn.Sequential(nn.Conv2d(8, 8, 1, groups=2), nn.AvgPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(1))
        self.head = nn.Sequential(nn.Linear(8, 6), nn.Hardswish(), nn.Dropout(), nn.Linear(6, 4))

    def forward(self, x):
        y = self.block(x := self.stem(x))
        x = x + y * self.gate(y.mean((2, 3), keepdim=True))
        batch, channels, height, width = x.shape
        x = x.view(batch, 2, channels // 2, height, width).transpose(1, 2).reshape(batch, channels, height, width)
        return self.head(self.last(x).view(batch, -1))


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.ReflectionPad2d(1), nn.Conv2d(3, 8, 3, 2), nn.GroupNorm(2, 8), nn.PReLU(8), nn.GELU()
        )
        self.up = nn.Sequential(nn.ConvTranspose2d(4, 8, 3, 2, 1, 1), nn.InstanceNorm2d(8), nn.PixelShuffle(2))

    def forward(self, x):
        one, other = self.down(x).chunk(2, 1)
        one = functional.interpolate(self.up(one), x.shape[2:], mode="bilinear")
        other = functional.interpolate(functional.interpolate(other[..., ::2], scale_factor=3), x.shape[2:])
        return torch.cat([one, other], 1).log_softmax(1)


class Perceptron(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Flatten(), nn.Linear(1200, 9), nn.LayerNorm(9), nn.Tanh(), nn.Linear(9, 5, bias=False), nn.BatchNorm1d(5)
        )


@pytest.mark.parametrize("opset", [9, 11, 13, 17, 20, "dynamo"])
@pytest.mark.parametrize("kind", [Classifier, Segmenter, Perceptron])
def test_a_net_with_a_free_batch(kind, opset, tmp_path):
    if kind is Segmenter and opset == 9:
        pytest.skip("opset 9 cannot express it")
    settings = {"dynamo": False, "opset_version": opset, "dynamic_axes": {"x": {0: "batch"}}}
    if opset == "dynamo":
        pytest.importorskip("onnxscript")
        settings = {"dynamo": True, "dynamic_shapes": [{0: "batch"}]}
    torch.manual_seed(0)
    net = kind().eval()
    if kind is Classifier and opset == 9:  # which has no ceil_mode
        net.stem[3].ceil_mode = False
    torch.onnx.export(net, (torch.rand(2, 3, 20, 20),), tmp_path / "m.onnx", input_names=["x"], **settings)
    model = caffe_lite.load(tmp_path / "m.onnx")
    for batch in (1, 3):
        x = torch.rand(batch, 3, 20, 20)
        assert_alike(model.run([x.numpy()])[0], net(x).detach().numpy(), 1e-4)
    if kind is Classifier:
        steps = [label(node) for node in model.stages()[-1].graph.nodes]
        assert steps.count("Transpose") <= 2
        assert not {"Shape", "Concat", "PadImage", "Clip", "ReduceMean", "ChannelShuffle"} & set(steps)


class Tagger(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers, self.head = kind(4, 6, 2, batch_first=True, bidirectional=True), nn.Linear(12, 3)

    def forward(self, x):
        return self.head(self.layers(x)[0])


class PackedTagger(Tagger):
    def forward(self, x):
        lengths = (x[..., 0] > 0.5).sum(1).clamp(min=1)
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.layers(packed)[0], batch_first=True)[0].sum(1)


class OwnCell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x):
        hidden, steps = torch.zeros(x.size(0), 4), []
        for row in x.unbind(1):
            hidden = torch.tanh(self.mix(hidden) + row)
            steps.append(hidden)
        return torch.stack(steps, 1)


class Growing(nn.Module):
    def forward(self, x):
        y = x[:, :1]
        for at in range(x.size(1)):
            y = torch.cat([y, y.mean(1, keepdim=True) + x[:, at : at + 1]], 1)
            if y.sum() > 20:
                break
        return y


RECURRENT = {
    "RNN": lambda: Tagger(nn.RNN),
    "GRU": lambda: Tagger(nn.GRU),
    "LSTM": lambda: Tagger(nn.LSTM),
    "packed": lambda: PackedTagger(nn.LSTM),
    "list": lambda: torch.jit.script(OwnCell()),
    "break": lambda: torch.jit.script(Growing()),
}


@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_net_with_a_free_batch_and_length(name, tmp_path):
    torch.manual_seed(0)
    net, axes = RECURRENT[name]().eval(), {"x": {0: "batch", 1: "length"}}
    torch.onnx.export(
        net, (torch.rand(2, 5, 4),), tmp_path / "m.onnx", input_names=["x"], dynamo=False, dynamic_axes=axes
    )
    model = caffe_lite.load(tmp_path / "m.onnx")
    for batch, length in (1, 9), (3, 2), (2, 1):
        x = torch.rand(batch, length, 4)
        assert_alike(model.run([x.numpy()])[0], net(x).detach().numpy(), 1e-4)
