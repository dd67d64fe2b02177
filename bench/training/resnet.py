"""An ImageNet ResNet-18 under a narrow feature pyramid."""

from collections import OrderedDict

import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork

WEIGHTS = "timm/resnet18.a1_in1k"
CHANNELS = {4: 64, 8: 128, 16: 256, 32: 512}  # at each stride
WIDTH = 64
HAS_BFLOAT16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()


class ResNet(nn.Module):
    """As in detectron2, the norms and the first stage are frozen."""

    def __init__(self) -> None:
        super().__init__()
        net = torchvision.models.resnet18().eval()
        net.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
        self.stem = nn.Sequential(fuse_conv_bn_eval(net.conv1, net.bn1), net.maxpool, nn.ReLU(inplace=True))
        self.stages = nn.ModuleList([net.layer1, net.layer2, net.layer3, net.layer4])
        for unit in (unit for stage in self.stages for unit in stage):
            unit.conv1, unit.conv2 = fuse_conv_bn_eval(unit.conv1, unit.bn1), fuse_conv_bn_eval(unit.conv2, unit.bn2)
            unit.bn1 = unit.bn2 = nn.Identity()
            unit.downsample = unit.downsample and fuse_conv_bn_eval(*unit.downsample)
        self.requires_grad_(False).stages[1:].requires_grad_(True)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        return [x := stage(x) for stage in self.stages]


class Pyramid(nn.Module):
    """Features from the stride `finest` up. `extra` adds torchvision's levels above the backbone's."""

    out_channels = WIDTH

    def __init__(self, finest: int, extra: nn.Module | None = None) -> None:
        super().__init__()
        channels = [count for stride, count in CHANNELS.items() if stride >= finest]
        self.body, self.fpn = ResNet(), FeaturePyramidNetwork([WIDTH] * len(channels), WIDTH, extra)
        self.lateral = nn.ModuleList(Conv2dNormActivation(count, WIDTH, 1) for count in channels)

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        levels = zip(self.lateral, self.body(x)[-len(self.lateral) :])
        return self.fpn(OrderedDict((str(index), lateral(level)) for index, (lateral, level) in enumerate(levels)))


def in_bfloat16(module: nn.Module) -> nn.Module:
    """Its convolutions run in bfloat16 where the processor has it. Boxes and losses stay in float32."""
    forward = module.forward

    def cast(*arguments: object) -> object:
        with torch.autocast("cpu", enabled=HAS_BFLOAT16):
            return torch.utils._pytree.tree_map_only(Tensor, Tensor.float, forward(*arguments))

    module.forward = cast
    return module
