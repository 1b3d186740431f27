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
