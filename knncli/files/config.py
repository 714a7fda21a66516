"""Read a YAML config as text, so that its values are checked exactly as flags are.

YAML's own types would make `no` false, `010` eight and `1e-3` text.
"""

from pathlib import Path

import yaml

from knncli import limits
from knncli.errors import UsageError, quoted

Value = str | list[str] | dict[str, str]


def read_config(path: str) -> dict[str, Value]:
    """Keys with no value are left out."""
    try:
        with Path(path).open("rb") as stream:
            data = stream.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.") from None
    if len(data) > limits.CONFIG_BYTES:
        raise UsageError(f"{path} is larger than the limit of {limits.CONFIG_BYTES:,} bytes.")
    try:
        root = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError, RecursionError, ValueError:
        raise UsageError(f"{path} is not a YAML file in UTF-8, or nests too deeply.") from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{path} must hold lines of the form 'option: value'.")
    entries = {key: node for key, node in _entries(root, path).items() if not _is_null(node)}
    config, size = {}, 0
    for key, node in entries.items():
        config[key] = _value(node, path)
        size += sum(len(item) + 1 for item in _items(config[key]))
        if size > 2 * limits.CONFIG_BYTES:
            raise UsageError(f"{path} repeats too much through aliases.")
    return config


def _items(value: Value) -> list[str]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return [value] if isinstance(value, str) else value


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def _entries(mapping: yaml.MappingNode, path: str) -> dict[str, yaml.Node]:
    entries: dict[str, yaml.Node] = {}
    for key, node in mapping.value:
        if (name := _text(key, path)) in entries:
            raise UsageError(
                f"{path}, line {key.start_mark.line + 1}: {quoted(name)} is given twice."
            )
        entries[name] = node
    return entries


def _value(node: yaml.Node, path: str) -> Value:
    if isinstance(node, yaml.SequenceNode):
        return [_text(item, path) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {key: _text(item, path) for key, item in _entries(node, path).items()}
    return _text(node, path)


def _text(node: yaml.Node, path: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise UsageError(f"{path}, line {node.start_mark.line + 1}: expected a single value here.")
    return str(node.value)
