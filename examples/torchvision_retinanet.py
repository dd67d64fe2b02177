"""Train torchvision's own RetinaNet on anchorprep's targets, and see that its loss is the one that it finds itself."""

import torch
from torchvision.models.detection import retinanet_resnet50_fpn

import anchorprep

model = retinanet_resnet50_fpn(weights=None, weights_backbone=None, num_classes=3)
encoder = anchorprep.Encoder("retinanet")
photos = [torch.rand(3, 480, 640), torch.rand(3, 375, 640)]
labels = [
    {"boxes": torch.tensor([[40.0, 60, 300, 410], [500, 90, 520, 130]]), "labels": torch.tensor([1, 2])},
    {"boxes": torch.tensor([[100.0, 50, 600, 300]]), "labels": torch.tensor([0])},
]

# The model resizes the photos and their boxes, and pads them into one batch. anchorprep takes that batch's size.
images, resized = model.transform(photos, labels)
height, width = images.tensors.shape[-2:]
targets = encoder.encode([each["boxes"] for each in resized], size=(width, height))

# torchvision's form of the same thing: each slot's box, −1 for background, −2 for ignored.
anchors = torch.from_numpy(encoder.anchors_at((width, height)))
matches = torch.full((len(photos), len(anchors)), -1)
matches[targets.ignore_image, targets.ignore_slots] = -2
matches[targets.image, encoder.slots(targets)] = torch.from_numpy(targets.target_box).long()

outputs = model.head(list(model.backbone(images.tensors).values()))
losses = model.head.compute_loss(resized, outputs, [anchors] * len(photos), list(matches))
sum(losses.values()).backward()

for name, own in model(photos, labels).items():
    print(f"{name}: {losses[name].item():.6f} with anchorprep's targets, {own.item():.6f} with torchvision's")
    torch.testing.assert_close(losses[name], own)
