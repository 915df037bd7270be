"""What each provider's own SDK reads from a server: the text, and the calls as (name, args)."""

import json
from functools import cache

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


def anthropic(url, stream):
    api, request = _anthropic(url).messages, {"model": "m", "max_tokens": 9, "messages": ASKED}
    if stream:
        with api.stream(**request) as events:
            content = events.get_final_message().content
    else:
        content = api.create(**request).content
    text = "".join(block.text for block in content if block.type == "text")
    return text, [(block.name, block.input) for block in content if block.type == "tool_use"]


READERS = {"openai-chat": openai_chat, "openai-responses": openai_responses, "anthropic": anthropic}
