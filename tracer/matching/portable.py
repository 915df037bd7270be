"""A portable key says what a request means in terms that do not depend on its protocol."""

from tracer.matching.keys import Key, held_by_server
from tracer.model import jsonio
from tracer.model.canonical import PORTABLE, Item, Placed, Placer, conversation
from tracer.model.jsonio import Json, JsonObject
from tracer.model.messages import Request, Tool
from tracer.protocols.codec import Codec
from tracer.protocols.parts.options import read_options

_COUNTING = ("must_call", "must_not_call", "forced_tool", "json_output", "output_schema")
# Clients write the same schema with and without these.
_ORNAMENTS = frozenset({"$schema", "additionalProperties", "propertyOrdering", "strict", "title"})
_DEEPEST = 3


def portable_key(codec: Codec, request: Request, place: Placer = conversation) -> Key:
    items = held_by_server(request)
    for name, value in sorted(read_options(codec.spellings, request.parameters).items()):
        if name in _COUNTING:
            plain = _plain(value) if name == "output_schema" else value
            items.append(Item("parameter", name, jsonio.canonical(plain)))
    items += map(_tool, sorted(request.tools, key=lambda tool: tool.name))
    return Key([*map(Placed, items), *place(request.messages, PORTABLE)])


def _tool(tool: Tool) -> Item:
    schema = tool.parameters if isinstance(tool.parameters, dict) else {}
    described = {"description": tool.description or "", "arguments": _arguments(schema, schema, 0)}
    return Item("tool", tool.name, jsonio.canonical(described))


def _arguments(schema: JsonObject, root: JsonObject, depth: int) -> JsonObject:
    listed = schema.get("properties")
    if not isinstance(listed, dict):
        return {}
    return {name: _types(child, root, depth + 1) for name, child in listed.items()}


def _types(schema: Json, root: JsonObject, depth: int, seen: tuple[str, ...] = ()) -> list[str]:
    """Return the types that a schema allows, however it spells a reference or optional value."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return []
    if isinstance(reference := schema.get("$ref"), str):
        target = jsonio.dig(root, reference.removeprefix("#/").replace("/", "."))
        return [] if reference in seen else _types(target, root, depth, (*seen, reference))
    members = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if isinstance(members, list):
        return sorted({kind for member in members for kind in _types(member, root, depth, seen)})
    named = schema.get("type", [])
    inner = _arguments(schema, root, depth) or _types(schema.get("items"), root, depth + 1)
    kinds = {str(kind).lower() for kind in (named if isinstance(named, list) else [named])}
    kinds.discard("null")
    return sorted(kind + (f" {jsonio.canonical(inner)}" if inner else "") for kind in kinds)


def _plain(schema: Json, names: bool = False) -> Json:
    if isinstance(schema, list):
        return [_plain(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = (key for key in schema if names or key not in _ORNAMENTS)
    plain = {key: _plain(schema[key], key == "properties") for key in kept}
    return plain | {"type": kind.lower()} if isinstance(kind := plain.get("type"), str) else plain
