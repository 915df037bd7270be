"""This table holds what Tracer needs of each schema. A field that is not here keeps its number.

A message lists its fields as `NUMBER NAME TYPE`, where the type is `text` if none is given. `*`
before a type makes a list, and `%` a map with texts as its keys. An enum lists `NUMBER=NAME`.
"""

import re
from functools import cache
from typing import NamedTuple

_XAI = """
Request: 1 messages *Message, 2 model, 3 frequency_penalty float, 5 logprobs bool,
  6 top_logprobs int, 7 max_tokens int, 8 n int, 9 presence_penalty float,
  10 response_format Format, 11 seed int, 12 stop *text, 14 temperature float, 15 top_p float,
  16 user, 17 tools *Tool,
  18 tool_choice ToolChoice, 19 reasoning_effort Effort, 21 parallel_tool_calls bool,
  22 previous_response_id, 23 store_messages bool, 24 use_encrypted_content bool, 25 max_turns int,
  34 safety_identifier
Message: 1 content *Content, 2 role Role, 3 name, 4 tool_calls *Call, 5 reasoning_content,
  6 encrypted_content, 7 tool_call_id
Content: 1 text, 2 image_url Image, 3 file File
Image: 1 image_url, 3 file_id
File: 1 file_id, 2 data bytes, 3 filename, 4 mime_type, 5 url
Call: 1 id, 2 type CallType, 3 status int, 4 error_message, 10 function Called
Called: 1 name, 2 arguments
Tool: 1 function Function, 3 web_search Any, 4 x_search Any, 5 code_execution Any,
  6 collections_search Any, 7 mcp Mcp, 8 attachment_search Any, 10 image_generation Any
Function: 1 name, 2 description, 3 strict bool, 4 parameters
Mcp: 1 server_label, 2 server_description, 3 server_url, 5 authorization, 6 extra_headers %text
ToolChoice: 1 mode Mode, 2 function_name
Format: 1 format_type FormatType, 2 schema
Response: 1 id, 2 outputs *Output, 5 created Time, 6 model, 7 system_fingerprint, 9 usage Usage,
  10 citations *text, 11 settings Settings
Settings: 8 tools *Tool
Output: 1 finish_reason Reason, 2 index int, 3 message Said
Chunk: 1 id, 2 outputs *Piece, 3 created Time, 4 model, 5 system_fingerprint, 6 usage Usage,
  7 citations *text
Piece: 1 delta Said, 3 finish_reason Reason, 4 index int
Said: 1 content, 2 role Role, 3 tool_calls *Call, 4 reasoning_content, 5 encrypted_content
Time: 1 seconds int
Usage: 1 completion_tokens int, 2 prompt_tokens int, 3 total_tokens int, 4 prompt_text_tokens int,
  5 prompt_image_tokens int, 6 reasoning_tokens int, 7 cached_prompt_text_tokens int,
  8 num_sources_used int, 11 cost_in_usd_ticks int
Role: 1=ROLE_USER 2=ROLE_ASSISTANT 3=ROLE_SYSTEM 4=ROLE_FUNCTION 5=ROLE_TOOL 6=ROLE_DEVELOPER
CallType: 1=TOOL_CALL_TYPE_CLIENT_SIDE_TOOL
Mode: 1=TOOL_MODE_AUTO 2=TOOL_MODE_NONE 3=TOOL_MODE_REQUIRED
FormatType: 1=FORMAT_TYPE_TEXT 2=FORMAT_TYPE_JSON_OBJECT 3=FORMAT_TYPE_JSON_SCHEMA
Effort: 1=EFFORT_LOW 2=EFFORT_MEDIUM 3=EFFORT_HIGH 4=EFFORT_NONE 5=EFFORT_XHIGH
Reason: 1=REASON_MAX_LEN 2=REASON_MAX_CONTEXT 3=REASON_STOP 4=REASON_TOOL_CALLS 5=REASON_TIME_LIMIT
"""

# In `5/1` Vertex AI's number comes first, and then that of Google's own API. `-` stands for none.
_GEMINI = """
Request: 5/1 model, 2 contents *Content, 8 systemInstruction Content, 9 cachedContent,
  6/5 tools *Tool, 7 toolConfig ToolConfig, 10/- labels %text, 3 safetySettings *Any,
  4 generationConfig Config
Content: 1/2 role, 2/1 parts *Part
Part: 1/2 text, 2/3 inlineData Blob, 3/6 fileData File, 5/4 functionCall Call,
  6/5 functionResponse Result, 8/9 executableCode Code, 9/10 codeExecutionResult Ran,
  10/11 thought bool, 11/13 thoughtSignature bytes
Blob: 1 mimeType, 2 data bytes
File: 1 mimeType, 2 fileUri
Call: 1 name, 2 args Struct, 3 id
Result: 1 name, 2 response Struct, 3 id
Code: 1 language Language, 2 code
Ran: 1 outcome Outcome, 2 output
Tool: 1 functionDeclarations *Function, 7/4 googleSearch Any, 4/3 codeExecution Any,
  10/8 urlContext Any, 2/- retrieval Any, 3/2 googleSearchRetrieval Any
Function: 1 name, 2 description, 3 parameters Schema, 5/6 parametersJsonSchema Value
Schema: 1 type Type, 7/2 format, 24 title, 8/3 description, 6/4 nullable bool, 23/25 default Value,
  2/6 items Schema, 9/5 enum *text, 3/7 properties %Schema, 25/23 propertyOrdering *text,
  5/8 required *text, 11/18 anyOf *Schema, 4/16 example Value, 26/- additionalProperties Value,
  27/- ref, 28/- defs %Schema
ToolConfig: 1 functionCallingConfig Calling
Calling: 1 mode Mode, 2 allowedFunctionNames *text
Config: 1/5 temperature float, 2/6 topP float, 3/- topK float, -/7 topK int, 4/1 candidateCount int,
  5/4 maxOutputTokens int, 6/2 stopSequences *text, 12/8 seed int, 13 responseMimeType,
  16/14 responseSchema Schema, 28/24 responseJsonSchema Value, 25/22 thinkingConfig Thinking
Thinking: 1 includeThoughts bool, 3/2 thinkingBudget int
Response: 2/1 candidates *Candidate, 11/4 modelVersion, 13/5 responseId,
  3/2 promptFeedback Feedback, 4/3 usageMetadata Usage
Candidate: 1/3 index int, 2/1 content Content, 3/2 finishReason Reason,
  7/9 groundingMetadata Grounding
Grounding: 1/5 webSearchQueries *text
Feedback: 1 blockReason int
Usage: 1 promptTokenCount int, 2 candidatesTokenCount int, 3 totalTokenCount int,
  5/4 cachedContentTokenCount int, 14/10 thoughtsTokenCount int, -/8 toolUsePromptTokenCount int,
  9/5 promptTokensDetails *Count, 10/6 cacheTokensDetails *Count,
  11/7 candidatesTokensDetails *Count, 8/- trafficType Traffic
Count: 1 modality Modality, 2 tokenCount int
Type: 1=STRING 2=NUMBER 3=INTEGER 4=BOOLEAN 5=ARRAY 6=OBJECT
Mode: 1=AUTO 2=ANY 3=NONE
Language: 1=PYTHON
Outcome: 1=OUTCOME_OK 2=OUTCOME_FAILED 3=OUTCOME_DEADLINE_EXCEEDED
Modality: 1=TEXT 2=IMAGE 3=VIDEO 4=AUDIO 5=DOCUMENT
Traffic: 1=ON_DEMAND 2=PROVISIONED_THROUGHPUT 3=ON_DEMAND_PRIORITY 4=ON_DEMAND_FLEX
Reason: 1=STOP 2=MAX_TOKENS 3=SAFETY 4=RECITATION 5=OTHER 6/7=BLOCKLIST 7/8=PROHIBITED_CONTENT
  8/9=SPII 9/10=MALFORMED_FUNCTION_CALL
"""

VERTEX = r"/google\.cloud\.aiplatform\.v\w+\.PredictionService/"
STUDIO = r"/google\.ai\.generativelanguage\.v\w+\.GenerativeService/"
_METHODS = (
    (r"/xai_api\.Chat/GetCompletion", _XAI, 0, "Response", False),
    (r"/xai_api\.Chat/GetCompletionChunk", _XAI, 0, "Chunk", True),
    (f"{VERTEX}GenerateContent", _GEMINI, 0, "Response", False),
    (f"{VERTEX}StreamGenerateContent", _GEMINI, 0, "Response", True),
    (f"{STUDIO}GenerateContent", _GEMINI, 1, "Response", False),
    (f"{STUDIO}StreamGenerateContent", _GEMINI, 1, "Response", True),
)


class Field(NamedTuple):
    number: int
    name: str
    type: "str | Shape | dict[int, str]"
    """The type is a scalar's name, a message's shape, or an enum's names."""
    many: str = ""
    """This is `*` for a list, and `%` for a map."""


class Shape:
    """A shape holds the known fields of a message."""

    def __init__(self, *fields: Field) -> None:
        self.by_number = {field.number: field for field in fields}


UNKNOWN = Shape()


class Method(NamedTuple):
    request: Shape = UNKNOWN
    answer: Shape = UNKNOWN
    streams: bool = True
    """The answer may have any number of messages."""


@cache
def _shapes(table: str, variant: int) -> dict[str, Shape]:
    def own(numbers: str) -> int | None:
        number = numbers.split("/")[-variant]
        return None if number == "-" else int(number)

    rows = dict(re.findall(r"(?m)^(\w+): (.*(?:\n  .*)*)", table))
    shapes = {name: Shape() for name, row in rows.items() if "=" not in row} | {"Any": UNKNOWN}
    enums = {
        name: {own(number) or 0: word for number, word in re.findall(r"(\S+)=(\w+)", row)}
        for name, row in rows.items()
        if name not in shapes
    }
    for name, shape in shapes.items():
        for numbers, key, many, kind in re.findall(
            r"([\d/-]+) (\w+) ?([*%]?)(\w*)", rows.get(name, "")
        ):
            if number := own(numbers):
                found = shapes.get(kind) or enums.get(kind) or kind or "text"
                shape.by_number[number] = Field(number, key, found, many)
    return shapes


def method_at(path: str) -> Method:
    for pattern, table, variant, answer, streams in _METHODS:
        if re.search(f"{pattern}$", path):
            shapes = _shapes(table, variant)
            return Method(shapes["Request"], shapes[answer], streams)
    return Method()
