"""YAML in which every scalar is text, so that a class named `no` or `007` keeps its name."""

from typing import Any

import yaml

from anchorprep import limits
from anchorprep.errors import InputError
from anchorprep.runtime import storage


class _TextLoader(yaml.CBaseLoader):
    """Builds only strings, lists and mappings: tags run nothing."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"the key `{key.value}` appears twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def load(path: str) -> Any:
    text = storage.read_text(path, limits.YAML_FILE_BYTES)
    try:
        _require_bounded(text, path)
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "indent with spaces, not tabs" if "\t" in text else "mend that line"
        raise InputError(f"{path}{line}: not valid YAML ({error.problem}); {hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not YAML text ({str(error).splitlines()[0]}); save it as plain UTF-8") from None


def _require_bounded(text: str, path: str) -> None:
    """Measure depth and size, with aliases expanded, before anything is built."""
    values = 0
    opened: list[tuple[str | None, int]] = []  # each open collection's anchor, and the values before it
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > limits.YAML_DEPTH or values > limits.YAML_VALUES:
            raise InputError(
                f"{path}: over the limits for YAML, {limits.YAML_DEPTH} levels of nesting and "
                f"{limits.YAML_VALUES:,} values; is this the right file?"
            )


def dump(document: dict[str, Any], one_line_items: str = "") -> str:
    """One key to a line, and one line for each item under the key `one_line_items`."""

    def flow(value: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=1 << 30)[
            1:-2
        ]

    return "".join(
        f"{key}:\n" + "".join(f"  - {flow(item)}\n" for item in value)
        if key == one_line_items
        else f"{key}: {flow(value)}\n"
        for key, value in document.items()
    )
