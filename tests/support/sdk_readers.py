"""What each provider's own SDK reads from a server: the text, and the calls as (name, args)."""

import json
from functools import cache, partial

import httpx

ASKED = [{"role": "user", "content": "Hi"}]


@cache
def _openai(url):
    import openai

    return openai.OpenAI(base_url=f"{url}/v1", api_key="test", max_retries=0)


@cache
def _anthropic(url):
    import anthropic

    return anthropic.Anthropic(base_url=url, api_key="test", max_retries=0)


def openai_chat(url, stream):
    api, request = _openai(url).chat.completions, {"model": "m", "messages": ASKED}
    if stream:
        with api.stream(**request) as events:
            message = events.get_final_completion().choices[0].message
    else:
        message = api.create(**request).choices[0].message
    functions = [call.function for call in message.tool_calls or []]
    return message.content or "", [(f.name, json.loads(f.arguments)) for f in functions]


def openai_responses(url, stream):
    api = _openai(url).responses
    if stream:
        with api.stream(model="m", input="Hi") as events:
            text = "".join(e.delta for e in events if e.type == "response.output_text.delta")
            reply = events.get_final_response()
    else:
        reply = api.create(model="m", input="Hi")
        text = reply.output_text
    calls = [item for item in reply.output if item.type == "function_call"]
    return text, [(call.name, json.loads(call.arguments)) for call in calls]


def anthropic(url, stream, host=None):
    client = _hosted_claude(url, host) if host else _anthropic(url)
    api, request = client.messages, {"model": "m", "max_tokens": 9, "messages": ASKED}
    if stream:
        with api.stream(**request) as events:
            content = events.get_final_message().content
    else:
        content = api.create(**request).content
    text = "".join(block.text for block in content if block.type == "text")
    return text, [(block.name, block.input) for block in content if block.type == "tool_use"]


@cache
def _gemini(url):
    from google import genai

    return genai.Client(api_key="test", http_options={"base_url": url})


def gemini(url, stream):
    api, request = _gemini(url).models, {"model": "m", "contents": "Hi"}
    chunks = api.generate_content_stream(**request) if stream else [api.generate_content(**request)]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    text = "".join(part.text or "" for part in parts if not part.thought)
    return text, [(p.function_call.name, p.function_call.args) for p in parts if p.function_call]


@cache
def _bedrock(url):
    import boto3

    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def bedrock_converse(url, stream):
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    if not stream:
        blocks = _bedrock(url).converse(**request)["output"]["message"]["content"]
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        return "".join(b.get("text", "") for b in blocks), [(u["name"], u["input"]) for u in uses]
    text, calls = "", []
    for event in _bedrock(url).converse_stream(**request)["stream"]:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "contentBlockStart" in event:
            calls.append([event["contentBlockStart"]["start"]["toolUse"]["name"], ""])
        if "toolUse" in delta:
            calls[-1][1] += delta["toolUse"]["input"]
    return text, [(name, json.loads(arguments)) for name, arguments in calls]


@cache
def _hosted_claude(url, host):
    import anthropic

    if host == "vertex":
        return anthropic.AnthropicVertex(
            base_url=url, region="global", project_id="p", access_token="test"
        )
    return anthropic.AnthropicBedrock(
        base_url=url, aws_region="us-east-1", aws_access_key="test", aws_secret_key="test"
    )


@cache
def _ollama(url):
    import ollama

    return ollama.Client(url)


def ollama(url, stream):
    reply = _ollama(url).chat("m", ASKED, stream=stream)
    messages = [chunk.message for chunk in (reply if stream else [reply])]
    functions = [call.function for message in messages for call in message.tool_calls or []]
    return "".join(m.content for m in messages), [(f.name, f.arguments) for f in functions]


@cache
def _cohere(url):
    import cohere

    return cohere.ClientV2("test", base_url=url)


def cohere(url, stream):
    if not stream:
        message = _cohere(url).chat(model="m", messages=ASKED).message
        text = "".join(block.text for block in message.content or [] if block.type == "text")
        functions = [call.function for call in message.tool_calls or []]
        return text, [(f.name, json.loads(f.arguments)) for f in functions]
    text, calls = "", []
    for event in _cohere(url).chat_stream(model="m", messages=ASKED):
        if event.type == "content-delta":
            text += event.delta.message.content.text or ""
        elif event.type == "tool-call-start":
            calls.append([event.delta.message.tool_calls.function.name, ""])
        elif event.type == "tool-call-delta":
            calls[-1][1] += event.delta.message.tool_calls.function.arguments
    return text, [(name, json.loads(arguments)) for name, arguments in calls]


def gemini_array(url, stream):
    """No SDK asks for this form, which is plain JSON."""
    chunks = httpx.post(f"{url}/v1beta/models/m:streamGenerateContent", verify=False).json()
    parts = [
        p for c in (chunks if stream else [chunks]) for p in c["candidates"][0]["content"]["parts"]
    ]
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    return text, [
        (p["functionCall"]["name"], p["functionCall"]["args"]) for p in parts if "functionCall" in p
    ]


# By the class of the codec.
READERS = {
    "OpenAIChat": openai_chat,
    "OpenAIResponses": openai_responses,
    "Anthropic": anthropic,
    "AnthropicOnBedrock": partial(anthropic, host="bedrock"),
    "AnthropicOnVertex": partial(anthropic, host="vertex"),
    "Gemini": gemini,
    "GeminiArray": gemini_array,
    "BedrockConverse": bedrock_converse,
    "Ollama": ollama,
    "Cohere": cohere,
}
