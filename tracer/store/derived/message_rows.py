"""A message is stored as a row, less the signatures and extra fields that its exchange keeps."""

import re

from tracer.matching.text_diff import changed_lines
from tracer.model import jsonio
from tracer.model.messages import Message, Part, Request, Text, Tool, ToolResult
from tracer.protocols.parts.common import split_system
from tracer.store.sqlite.database import Database, Row

_IN_COLUMNS = ("text", "reasoning")
_MOST_CHANGES = 20
_WIDEST_CHANGE = 2000
_SENTENCE_END = re.compile(r"(?<=[\n。])|(?<=[.!?] )")


def to_columns(message: Message) -> Row:
    results = [result.text for result in message.tool_results if message.role == "tool"]
    row = {
        "role": message.role,
        "text": "\n".join(filter(None, results)) or message.text or message.refusal,
        "reasoning": message.reasoning or None,
    }
    match message.parts:
        case [] | [Text(refusal=False, citations=[])]:
            return row | {"parts": None}
    return row | {"parts": jsonio.dumps_quickly([_dump(part, row) for part in message.parts])}


def system_prompt(request: Request) -> str:
    return "\n\n".join(p.text for p in split_system(request.messages)[0] if isinstance(p, Text))


def prompt_columns(earlier: str, prompt: str) -> Row:
    """Return the row of a system prompt, which is only a diff if there was an `earlier` one.

    Where the diff may be cut short, `parts` has all the new sentences, for the search to find.
    """
    if not earlier:
        return {"role": "system", "text": prompt}
    lines = changed_lines(earlier, prompt, _MOST_CHANGES, _WIDEST_CHANGE)
    row = {"role": "system", "text": "\n".join(lines), "is_change": True}
    if len(lines) <= _MOST_CHANGES and all(len(line) < _WIDEST_CHANGE for line in lines):
        return row
    known = set(_SENTENCE_END.split(earlier))
    new = "".join(sentence for sentence in _SENTENCE_END.split(prompt) if sentence not in known)
    return row | {"parts": jsonio.dumps([{"type": "text", "text": new}])}


def _dump(part: Part, row: Row) -> Row:
    kept = part.model_dump(exclude={"extra", "signature", "args", "parts"}, exclude_defaults=True)
    if isinstance(part, ToolResult):
        kept["parts"] = [_dump(child, row) for child in part.parts]
    if part.type in _IN_COLUMNS and "text" in kept and kept["text"] == row[part.type]:
        kept["text"] = None
    return {"type": part.type, **kept}


def _restored(part: Row, row: Row) -> Row:
    if "parts" in part:
        return part | {"parts": [_restored(child, row) for child in part["parts"]]}
    return part | {"text": row[part["type"]]} if part.get("text", "") is None else part


def from_row(row: Row) -> Message:
    plain = [{"type": "text", "text": None}] if row["text"] else []
    parts = jsonio.loads(row["parts"], 2 * jsonio.MAX_DEPTH) if row["parts"] else plain
    restored = [_restored(part, row) for part in parts]
    return Message.model_validate({"id": f"m{row['id']}", "role": row["role"], "parts": restored})


def tools_of(db: Database, toolset_id: int | None) -> list[Tool]:
    definitions = db.value("select definitions from toolsets where id = ?", toolset_id) or "[]"
    return [Tool.model_validate(item) for item in jsonio.loads(definitions, 2 * jsonio.MAX_DEPTH)]
