"""ResNet-18 and ResNet-50 with timm's pretrained ImageNet weights, under torchvision's names."""

from collections import OrderedDict

from safetensors.torch import load_file
from torch import Tensor, nn

from tools.zoo.cache import download


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = _conv(outputs, outputs, 3), nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        return nn.functional.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1, self.bn1 = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = _shortcut(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y)).relu()
        return nn.functional.relu(self.bn3(self.conv3(y)) + self.downsample(x))


def _resnet(repo: str, block: type[BasicBlock | Bottleneck], stages: list[tuple[int, int]]) -> nn.Module:
    """`stages` holds each stage's output channels and number of blocks."""
    channels = 64
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=_conv(3, channels, 7, stride=2),
        bn1=nn.BatchNorm2d(channels),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, stride=2, padding=1),
    )
    for number, (outputs, depth) in enumerate(stages, start=1):
        first = block(channels, outputs, stride=1 if number == 1 else 2)
        rest = [block(outputs, outputs, stride=1) for _ in range(depth - 1)]
        layers[f"layer{number}"] = nn.Sequential(first, *rest)
        channels = outputs
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(channels, 1000))
    network = nn.Sequential(layers)
    network.load_state_dict(load_file(download(repo, "model.safetensors")))
    return network


def resnet18() -> nn.Module:
    return _resnet("timm/resnet18.a1_in1k", BasicBlock, [(64, 2), (128, 2), (256, 2), (512, 2)])


def resnet50() -> nn.Module:
    return _resnet("timm/resnet50.a1_in1k", Bottleneck, [(256, 3), (512, 4), (1024, 6), (2048, 3)])
