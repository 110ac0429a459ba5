"""Read and write the YAML of a sweep file, within limits on its size."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import yaml

from augray.common.files import write_atomically
from augray.errors import InputError

# The values at these positions are class names, and so text: the class 1.10 is not the class 1.1.
LABEL_KEY_PATHS = (("positive",), ("data", "leave_out"), ("data", "rename"))
MAX_BYTES = 2**20
MAX_NESTING = 16
MAX_VALUES = 100_000  # With aliases expanded, which can grow a small file exponentially.
IMPLICIT_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": r"<<",
}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


class _Loader(yaml.SafeLoader):
    """Unlike in YAML 1.1, `007`, `no` and `2024-01-02` are text, `1e-3` is a number, and a repeated key is an error."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_document(self, node: yaml.Node) -> Any:
        for key_path in LABEL_KEY_PATHS:
            node = _tag_labels(node, key_path)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in keys:
                raise yaml.MarkedYAMLError(problem=f'"{key.value}" is set twice', problem_mark=key.start_mark)
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in IMPLICIT_TYPES.items():
    yaml.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None, _Loader, _Dumper)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the top-level keys of the file whose values are not null."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MB, the limit for a sweep file.")
        content = path.read_bytes()
        _check_limits(content, path)
        settings = yaml.load(content, _Loader)
    except OSError as error:
        raise InputError(f"cannot read the sweep file {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " The file has non-breaking spaces; replace them with plain ones." if b"\xc2\xa0" in content else ""
        raise InputError(f"{path}{line}: invalid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except InputError:
        raise
    except (ValueError, KeyError, AttributeError) as error:  # From a tag that does not fit its value.
        raise InputError(f"{path}: invalid YAML: {error}. Remove tags such as !!int.") from None
    if not isinstance(settings, dict):
        raise InputError(f'{path} holds no settings. A sweep file has lines such as "data: images/".')
    return {key: value for key, value in settings.items() if value is not None}


def write_yaml(path: Path, settings: Mapping[str, Any]) -> None:
    text = yaml.dump(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)
    write_atomically(path, lambda temporary_path: temporary_path.write_bytes(text.encode()))


def _tag_labels(node: yaml.Node, key_path: Sequence[str]) -> yaml.Node:
    """Return a copy of `node` whose scalars below `key_path` are text. An alias elsewhere keeps the original."""
    node = copy(node)
    if isinstance(node, yaml.SequenceNode):
        node.value = [_tag_labels(item, key_path) for item in node.value]
    elif isinstance(node, yaml.MappingNode):
        node.value = [_tag_pair(key, value, key_path) for key, value in node.value]
    elif node.value and not key_path:
        node.tag = "tag:yaml.org,2002:str"
    return node


def _tag_pair(key: yaml.Node, value: yaml.Node, key_path: Sequence[str]) -> tuple[yaml.Node, yaml.Node]:
    if key.value == "<<":
        return key, _tag_labels(value, key_path)
    if not key_path:
        return _tag_labels(key, ()), _tag_labels(value, ())
    is_on_path = key.value == key_path[0] and value.tag != "tag:yaml.org,2002:null"
    return key, _tag_labels(value, key_path[1:]) if is_on_path else value


def _check_limits(content: bytes, path: Path) -> None:
    """Count values and nesting on the parser's events, before any object is constructed."""
    value_count = 0
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            anchor_sizes[event.anchor] = MAX_VALUES  # An alias of a collection within itself is infinite.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchor_sizes[anchor] = value_count - start
        value_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_NESTING or value_count > MAX_VALUES:
            raise InputError(
                f"{path} is past the limits of a sweep file: {MAX_NESTING} levels of nesting and "
                f"{MAX_VALUES:,} values. Simplify it."
            )
