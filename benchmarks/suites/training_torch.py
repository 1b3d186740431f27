"""training.py's models in eager PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from suites import training_data as data

Batch = dict[str, Tensor]


def named(module: nn.Module, name: str) -> nn.Module:
    """Gives a layer the first weights that it has under this name in training_nets.py."""
    for kind, parameter in module.named_parameters():
        suffix = "b" if kind == "bias" else "s" if isinstance(module, (nn.BatchNorm2d, nn.LayerNorm)) else "w"
        parameter.data = torch.from_numpy(data.initial(f"{name}_{suffix}", tuple(parameter.shape)))
    return module


class Classifier(nn.Sequential):
    def forward(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(super().forward(batch["data"]), batch["label"].long())


def lenet() -> nn.Module:
    return Classifier(
        named(nn.Conv2d(1, 20, 5), "conv1"),
        nn.MaxPool2d(2),
        named(nn.Conv2d(20, 50, 5), "conv2"),
        nn.MaxPool2d(2),
        nn.Flatten(),
        named(nn.Linear(800, 500), "fc3"),
        nn.ReLU(inplace=True),
        named(nn.Linear(500, 10), "fc4"),
    )


def normed(name: str, inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(named(convolution, name), named(nn.BatchNorm2d(outputs), f"{name}_bn"))


class Block(nn.Module):
    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = normed(f"{name}_1", inputs, outputs, 3, stride), normed(f"{name}_2", outputs, outputs, 3, 1)
        self.branch = nn.Sequential(first, nn.ReLU(inplace=True), second)
        self.shortcut = normed(f"{name}_0", inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.branch(x).add_(self.shortcut(x)))


def resnet18() -> nn.Module:
    layers, inputs = [normed("stem", 3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for outputs in data.RESNET_STAGES:
        layers += [Block(f"a{outputs}", inputs, outputs), Block(f"b{outputs}", outputs, outputs)]
        inputs = outputs
    return Classifier(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), named(nn.Linear(inputs, 1000), "fc"))


def mlp(name: str, sizes: Sequence[int]) -> nn.Module:
    layers = nn.Sequential()
    for at in range(1, len(sizes)):
        layers.append(named(nn.Linear(sizes[at - 1], sizes[at]), f"{name}{at}"))
        layers.append(nn.ReLU(inplace=True) if sizes[at] > 1 else nn.Identity())
    return layers


class Dlrm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bottom, self.top = mlp("bottom", data.BOTTOM), mlp("top", data.TOP)
        tables = (data.initial(f"table{at}", (data.TABLE_ROWS, data.ROW_WIDTH)) for at in range(data.TABLES))
        self.tables = nn.ParameterList(map(torch.from_numpy, tables))

    def forward(self, batch: Batch) -> Tensor:
        features = [self.bottom(batch["data"])]
        for at, table in enumerate(self.tables):
            features.append(
                functional.embedding_bag(batch[f"ids{at}"].view(-1, data.BAG), table, mode="sum", sparse=True)
            )
        stacked = torch.stack(features, 1)
        picked = torch.bmm(stacked, stacked.transpose(1, 2)).flatten(1).index_select(1, batch["pairs"])
        return functional.binary_cross_entropy_with_logits(
            self.top(torch.cat([features[0], picked], 1)), batch["label"]
        )


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.LSTM(data.LSTM_INPUTS, data.LSTM_UNITS)
        self.fc = named(nn.Linear(data.LSTM_UNITS, data.LSTM_CLASSES), "fc")
        for kind, parameter in self.cells.named_parameters():
            name = f"lstm/{'i2h' if '_ih' in kind else 'gates_t'}_{kind[0]}"
            gates = np.split(data.initial(name, tuple(parameter.shape)), 4)
            parameter.data = torch.from_numpy(np.concatenate([gates[at] for at in (0, 1, 3, 2)]))

    def forward(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(self.fc(self.cells(batch["data"])[0]).flatten(0, 1), batch["label"].long())


class Encoder(nn.Module):
    def __init__(self, at: int) -> None:
        super().__init__()
        width = data.WIDTH
        self.norm = named(nn.LayerNorm(width), f"first{at}")
        self.heads = nn.ModuleList(named(nn.Linear(width, width), f"{name}{at}") for name in ("query", "key", "value"))
        self.out = named(nn.Linear(width, width), f"out{at}")
        self.mlp = nn.Sequential(
            named(nn.LayerNorm(width), f"second{at}"),
            named(nn.Linear(width, 4 * width), f"up{at}"),
            nn.GELU(),
            named(nn.Linear(4 * width, width), f"down{at}"),
        )

    def forward(self, x: Tensor) -> Tensor:
        y, shape = self.norm(x), (-1, data.TOKENS, data.HEADS, data.WIDTH // data.HEADS)
        query, key, value = (layer(y).view(shape).transpose(1, 2) for layer in self.heads)
        x = x + self.out(functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


def transformer() -> nn.Module:
    return Classifier(*map(Encoder, range(data.BLOCKS)), named(nn.Linear(data.WIDTH, data.VOCABULARY), "fc"))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "lenet": lenet,
    "resnet18": resnet18,
    "dlrm": Dlrm,
    "lstm": Lstm,
    "transformer": transformer,
}


def prepare(name: str) -> Callable[[], float]:
    """Gives the function that takes one step and returns its loss."""
    torch.sparse.check_sparse_tensor_invariants.disable()
    model = MODELS[name]()
    batch = {blob: torch.from_numpy(array) for blob, array in data.batch_for(name).items()}
    optimizer = (
        torch.optim.Adagrad(model.parameters(), data.RATE / 10, eps=data.EPSILON)
        if name == "dlrm"
        else torch.optim.SGD(model.parameters(), data.RATE, data.MOMENTUM)
    )

    def step() -> float:
        optimizer.zero_grad()
        loss = model(batch)
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step
