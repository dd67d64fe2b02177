"""A small darknet detector with its published weights, as a PyTorch module."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from anchorprep.trainers.darknet_cfg import Cfg, Section

HEADER_BYTES = 20  # of a .weights file
FROZEN_STRIDE = 8  # layers down to this keep their weights


class Darknet(nn.Module):
    """Gives the features that feed each head, finest first. The heads start afresh, as for any new classes."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self.sections, self.layers = Cfg(Path(file).read_text()).layers, nn.ModuleList()
        self.unread = torch.from_numpy(np.fromfile(Path(file).with_suffix(".weights"), np.float32, offset=HEADER_BYTES))
        outputs, stride = [torch.zeros(1, 3, 64, 64)], 1
        for index, section in enumerate(self.sections):
            layer = nn.Identity()
            if section.kind == "convolutional":
                stride *= section.number("stride", 1)
                layer = self.convolution(section, outputs[-1].shape[1], is_frozen=stride <= FROZEN_STRIDE)
                if self.sections[index + 1].kind == "yolo":
                    layer = nn.Identity()
            elif section.kind == "maxpool":
                size = int(section.number("size", 2))
                layer = nn.MaxPool2d(size, int(section.number("stride", 1)), (size - 1) // 2)
            elif section.kind == "upsample":
                layer = nn.Upsample(scale_factor=2)
            self.layers.append(layer)
            outputs.append(layer.eval()(layer_input(section, outputs)))
        self.channels = [output.shape[1] for output in self.at_heads(outputs)]
        self.train()

    def read(self, count: int) -> Tensor:
        taken, self.unread = self.unread[:count], self.unread[count:]
        return taken.clone()

    def convolution(self, section: Section, before: int, is_frozen: bool) -> nn.Module:
        after, size, stride, groups = (int(section.number(key, 1)) for key in ("filters", "size", "stride", "groups"))
        has_norm = section.number("batch_normalize", 0) == 1
        steps = [nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=not has_norm)]
        if has_norm:
            steps.append(norm := nn.BatchNorm2d(after))
            norm.bias.data, norm.weight.data, norm.running_mean, norm.running_var = (self.read(after) for _ in range(4))
        else:
            steps[0].bias.data = self.read(after)
        steps[0].weight.data = self.read(steps[0].weight.numel()).view_as(steps[0].weight)
        if is_frozen and has_norm:
            steps = [nn.utils.fuse_conv_bn_eval(*(step.eval() for step in steps)).requires_grad_(False)]
        return nn.Sequential(
            *steps, nn.LeakyReLU(0.1, True) if section.text("activation") == "leaky" else nn.Identity()
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [x.contiguous(memory_format=torch.channels_last)]
        for section, layer in zip(self.sections, self.layers):
            outputs.append(layer(layer_input(section, outputs)))
        return self.at_heads(outputs)

    def at_heads(self, outputs: list[Tensor]) -> list[Tensor]:
        heads = [output for section, output in zip(self.sections, outputs[1:]) if section.kind == "yolo"]
        return sorted(heads, key=lambda output: -output.shape[2])


def layer_input(section: Section, outputs: list[Tensor]) -> Tensor:
    """`outputs` are the image and then those of the layers so far. A negative number counts back from this layer."""

    def named(key: str) -> list[Tensor]:
        return [outputs[int(number) + (number >= 0)] for number in section.numbers(key)]

    if section.kind == "route":
        return torch.cat(named("layers"), 1)
    return outputs[-1] + named("from")[0] if section.kind == "shortcut" else outputs[-1]
