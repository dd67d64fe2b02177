"""Limits, well above real use, that keep time and memory bounded. docs/inputs.md lists them."""

MIB = 1 << 20

ANNOTATION_FILE_BYTES = 16 * MIB  # one XML or label file
LIST_FILE_BYTES = 256 * MIB  # a split list, an image list or a manifest
YAML_FILE_BYTES = 4 * MIB
YAML_DEPTH = 32
YAML_VALUES = 500_000  # with aliases expanded
JSON_PIECE_BYTES = 256 * MIB  # a stretch of a COCO file without a boundary between records

CLASSES = 100_000
IMAGE_SIDE = 1_000_000
PHOTO_PIXELS = 1 << 27  # of one that is decoded
PHOTO_FILE_BYTES = 1024 * MIB
BOXES_PER_IMAGE = 20_000

ANCHORS = 128
INPUT_SIDE = 16_384
SLOTS_PER_IMAGE = 1 << 23
CANDIDATE_PAIRS = 1 << 25  # (box, slot) pairs examined at once
