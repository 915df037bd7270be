"""A message is stored as a row, less the signatures and extra fields that its exchange keeps."""

from tracer.model import jsonio
from tracer.model.messages import Message, Part, Text, Tool, ToolResult
from tracer.store.sqlite.database import Database, Row

_IN_COLUMNS = ("text", "reasoning")


def to_columns(message: Message) -> Row:
    results = message.tool_results if message.role == "tool" else []
    row = {
        "role": message.role,
        "text": "".join(result.text for result in results) or message.text or message.refusal,
        "reasoning": message.reasoning or None,
    }
    match message.parts:
        case [] | [Text(refusal=False, citations=[])]:
            return row | {"parts": None}
    return row | {"parts": jsonio.dumps_quickly([_dump(part, row) for part in message.parts])}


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
