"""A narrow feature pyramid and its heads, on top of the backbone's stored features."""

import torch
import torch.nn.functional as F
from torch import nn

WIDTH = 48
BACKBONE_CHANNELS = {8: 128, 16: 256, 32: 512}
ONE_PERCENT = -4.6  # as a logit: where scores start


def block(before: int, after: int, kernel: int, stride: int = 1, norm: bool = True) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=not norm)
    return nn.Sequential(convolution, *([nn.BatchNorm2d(after)] if norm else []), nn.ReLU())


class Network(nn.Module):
    """Outputs are (images, slots, 4 box values + [objectness] + classes). RetinaNet shares one head among levels."""

    def __init__(self, strides: list[int], per_cell: list[int], outputs: int, shares_head: bool) -> None:
        super().__init__()
        self.strides, self.outputs = strides, outputs
        self.lateral = nn.ModuleList(block(channels, WIDTH, 1) for channels in BACKBONE_CHANNELS.values())
        self.mix = nn.ModuleList(block(WIDTH, WIDTH, 3) for _ in BACKBONE_CHANNELS)
        self.down = nn.ModuleList(block(WIDTH, WIDTH, 3, 2) for stride in strides if stride > 32)

        def head(anchors: int) -> nn.Module:
            last = nn.Conv2d(WIDTH, anchors * outputs, 1)
            nn.init.normal_(last.weight, std=0.01)
            bias = torch.zeros(anchors, outputs)
            bias[:, 4 : None if shares_head else 5] = ONE_PERCENT
            last.bias.data = bias.flatten()
            return nn.Sequential(block(WIDTH, WIDTH, 3, norm=not shares_head), last)

        self.heads = nn.ModuleList([head(per_cell[0])] * len(strides) if shares_head else map(head, per_cell))

    def forward(self, features: list[torch.Tensor]) -> torch.Tensor:
        pyramid, above = {}, None
        for index, stride in reversed(list(enumerate(BACKBONE_CHANNELS))):
            if stride >= self.strides[0]:
                own = self.lateral[index](F.dropout2d(features[index], 0.15, self.training))
                merged = own if above is None else own + F.interpolate(above, size=own.shape[2:])
                above = pyramid[stride] = self.mix[index](merged)
        for index, down in enumerate(self.down):
            pyramid[64 << index] = down(pyramid[32 << index])
        levels = (head(pyramid[stride]).permute(0, 2, 3, 1) for head, stride in zip(self.heads, self.strides))
        return torch.cat([level.reshape(len(level), -1, self.outputs) for level in levels], 1)
