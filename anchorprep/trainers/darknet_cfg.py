"""The text of a darknet .cfg file: its sections, their strides, and edits that leave every other byte alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from anchorprep.errors import InputError

HEADS = ("yolo", "gaussian_yolo", "region")
CONVOLUTIONS = ("convolutional", "conv")
_STRIDED = (*CONVOLUTIONS, "maxpool", "max", "local_avgpool", "local_avg", "local", "crnn", "conv_lstm")
_UNSTRIDED = (*HEADS, "shortcut", "sam", "dropout", "batchnorm", "activation", "contrastive", "history", "empty")
_SETTING = re.compile(r"\s*(\w+)\s*=[ \t]*+((?:[ \t]*+[^#;\s])*)\s*(?:[#;].*)?", re.DOTALL)


@dataclass
class Section:
    kind: str  # in lower case
    line: int  # of its header, from 0
    settings: dict[str, tuple[int, re.Match[str]]] = field(default_factory=dict)  # key → its line and parts

    def text(self, key: str) -> str | None:
        return self.settings[key][1][2] if key in self.settings else None

    def numbers(self, key: str) -> list[float]:
        try:
            values = [float(word) for word in re.sub(r"\s", "", self.text(key) or "").split(",") if word]
            if all(abs(value) < 1e9 for value in values):
                return values
        except ValueError:
            pass
        raise InputError(f"line {self.settings[key][0] + 1}: `{key}` must be numbers with commas between them")

    def number(self, key: str, default: float) -> float:
        return next(iter(self.numbers(key)), default)


class Cfg:
    def __init__(self, text: str) -> None:
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        self.sections: list[Section] = []
        for number, line in enumerate(self._lines):
            if header := re.match(r"[\ufeff\s]*\[\s*([A-Za-z]\w*)\s*\]", line):
                self.sections.append(Section(header[1].lower(), number))
            elif setting := _SETTING.fullmatch(line):
                if not self.sections:  # a paste may start in the middle of a head
                    self.sections.append(Section("yolo", number))
                self.sections[-1].settings.setdefault(setting[1], (number, setting))  # darknet takes the first
        self.net = next((section for section in self.sections if section.kind in ("net", "network")), None)
        self.layers = [section for section in self.sections if section is not self.net]
        self.heads = [layer for layer in self.layers if layer.kind in HEADS]

    def __str__(self) -> str:
        return "".join(self._lines)

    def set(self, section: Section, key: str, value: str) -> None:
        """Each key may be set once."""
        if key in section.settings:
            number, setting = section.settings[key]
            self._lines[number] = setting.string[: setting.start(2)] + value + setting.string[setting.end(2) :]
        else:
            line_end = "\r\n" if self._lines[section.line].endswith("\r\n") else "\n"
            self._lines[section.line] += f"{key}={value}{line_end}"

    def remove(self, section: Section, *keys: str) -> None:
        """A comment beside a key stays."""
        for key in section.settings.keys() & keys:
            number, setting = section.settings[key]
            self._lines[number] = setting.string[setting.end(2) :]

    def before(self, head: Section) -> Section:
        return self.layers[self.layers.index(head) - 1]

    def head_strides(self) -> list[float | None]:
        """Input pixels for each cell of each head; None where a layer hides that."""
        strides: list[float | None] = []
        for layer in self.layers:
            strides.append(_stride_after(layer, strides))
        return [stride for stride, layer in zip(strides, self.layers) if layer.kind in HEADS]

    def unknown_layers(self) -> Iterator[Section]:
        known = (*_STRIDED, *_UNSTRIDED, "route", "scale_channels", "upsample", "reorg", "reorg3d", "avgpool", "avg")
        return (layer for layer in self.layers if layer.kind not in known)


def _stride_after(layer: Section, earlier: list[float | None]) -> float | None:
    if layer.kind in ("route", "scale_channels"):  # these take their size from a layer that they name
        source = int(layer.number("layers" if layer.kind == "route" else "from", len(earlier)))
        return earlier[source] if -len(earlier) <= source < len(earlier) else None
    before = earlier[-1] if earlier else 1
    if before is None or layer.kind in _UNSTRIDED:
        return before
    step = layer.number("stride", 2 if layer.kind == "upsample" else 1)
    across, down = layer.number("stride_x", step), layer.number("stride_y", step)
    if across != down or not across:
        return None
    if layer.kind == "upsample":
        return before / step if step > 0 else before * -step
    if layer.kind in ("reorg", "reorg3d"):
        return before / step if layer.number("reverse", 0) else before * step
    return before * across if layer.kind in _STRIDED else None
