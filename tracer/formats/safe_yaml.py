"""YAML is read within Tracer's limits. No tag makes an object, and no alias multiplies a file."""

from typing import Any

import yaml

from tracer.errors import FormatError, LimitError
from tracer.model.jsonio import MAX_BODY_BYTES, MAX_FILE_DEPTH, TOO_DEEP

_BYTES_PER_NODE = 64


class _Loader(yaml.CSafeLoader):
    def plain(self, suffix: str, node: yaml.Node) -> Any:
        """Build a plain value from a node that older cassettes tag with a Python or Ruby type."""
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node, deep=True)
        assert isinstance(node, yaml.ScalarNode)
        return self.construct_yaml_binary(node) if suffix == "binary" else node.value


for _prefix in ("!", "tag:yaml.org,2002:python/"):
    _Loader.add_multi_constructor(_prefix, _Loader.plain)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def _check_limits(content: bytes) -> None:
    """Check the limits from the parser's events alone, so nothing is built of a refused file."""
    sizes: dict[str | None, int] = {}
    holders: list[tuple[str | None, int]] = []
    size = repeated = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise FormatError(
                    f"the alias *{event.anchor} names nothing that is complete before it"
                )
            size, repeated = size + sizes[event.anchor], repeated + sizes[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + _BYTES_PER_NODE
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            holders.append((event.anchor, size))
            size += _BYTES_PER_NODE
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = holders.pop()
            sizes[anchor] = size - start
        if len(holders) > MAX_FILE_DEPTH:
            raise LimitError(TOO_DEEP)
        if repeated > MAX_BODY_BYTES:
            raise LimitError("its YAML aliases expand past the limit of 128 MiB")


def load(content: bytes) -> Any:
    try:
        _check_limits(content)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml's own limit may be met first.
            raise LimitError(TOO_DEEP) from None
        mark = error.problem_mark
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise FormatError(f"not valid YAML{place}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, KeyError, IndexError) as error:
        cause = getattr(error, "reason", "a value does not fit its tag")
        raise FormatError(f"not valid YAML: {cause}") from None
