"""Small exchanges, written out in the providers' own JSON."""

import base64
import json
import random

from tracer import Exchange, decode
from tracer.model.exchange import timestamp
from tracer.protocols.registry import BUILT_IN

CHAT = "https://llm.test/v1/chat/completions"
RESPONSES = "https://llm.test/v1/responses"
MESSAGES = "https://llm.test/v1/messages"
NEW_YEAR = 1_767_225_600


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def sse(*payloads):
    return b"".join(b"data: " + as_bytes(payload) + b"\n\n" for payload in payloads)


def exchange(request, response=b"{}", url=CHAT, **fields):
    body = as_bytes(response)
    kind = "text/event-stream" if body.startswith((b"data:", b"event:")) else "application/json"
    usual = {
        "http_status": 200,
        "started_at": NEW_YEAR,
        "response_headers": [("content-type", kind)],
    }
    return Exchange(url=url, request_body=as_bytes(request), response_body=body, **usual | fields)


def step(*args, **fields):
    return decode(exchange(*args, **fields))


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def calls(*triples):
    """An answer that calls tools, each given as (id, name, arguments)."""
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in triples
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def ask(*messages, **parameters):
    return {"model": "gpt-4o", "messages": list(messages), **parameters}


def completion(message, finish=None):
    message = said(message) if isinstance(message, str) else message
    finish = finish or ("tool_calls" if message.get("tool_calls") else "stop")
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": NEW_YEAR,
        "model": "gpt-4o",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    }


def chunk(finish=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "model": "gpt-4o",
        "choices": [choice],
    }


def streamed(*pieces):
    return sse(*(chunk(content=piece) for piece in pieces), chunk("stop"), b"[DONE]")


def chat(messages, answer, parameters=None, **fields):
    return exchange(ask(*messages, **parameters or {}), completion(answer), **fields)


def weather_loop(**fields):
    """Three steps: a city's code, its weather, and the answer."""
    history = [system("You report the weather."), user("What is the weather in Paris?")]
    steps = []
    for answer, outcome in (
        (calls(("call_c1ty0001", "get_city_code", '{"city": "Paris"}')), "PAR"),
        (calls(("call_we4ther02", "get_weather", '{"code": "PAR"}')), "sunny"),
    ):
        steps.append(chat(history, answer, WEATHER_TOOLS, **fields))
        history = [*history, answer, result(answer["tool_calls"][0]["id"], outcome)]
    return [*steps, chat(history, "It is sunny in Paris.", WEATHER_TOOLS, **fields)]


def long_loop(steps):
    """A loop with times, whose system prompt changes at each step."""
    chance, history = random.Random(1), [user("Count.")]
    for number in range(steps):
        answer = calls((f"call_x{number}y", "count", f'{{"n": {number}}}'))
        prompt = system(f"Step {number}. " + "Be careful. " * 900)
        yield chat(
            [prompt, *history],
            answer,
            {"tools": [tool_schema("count", n={"type": "integer"})]},
            started_at=NEW_YEAR + 2 * number,
            duration_ms=1200,
        )
        history = [*history, answer, result(f"call_x{number}y", chance.randbytes(500).hex())]


def tool_schema(name, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


WEATHER_TOOLS = {
    "tools": [
        tool_schema("get_city_code", city={"type": "string"}),
        tool_schema("get_weather", code={"type": "string"}),
    ]
}


def har(exchanges):
    def headers(pairs):
        return [{"name": name, "value": value} for name, value in pairs]

    entries = [
        {
            "startedDateTime": timestamp(item.started_at),
            "time": item.duration_ms or 0,
            "request": {
                "method": item.method,
                "url": item.url,
                "headers": headers(item.request_headers),
                "postData": {
                    "text": base64.b64encode(item.request_body).decode(),
                    "_encoding": "base64",
                },
            },
            "response": {
                "status": item.http_status,
                "headers": headers(item.response_headers),
                "content": {
                    "text": base64.b64encode(item.response_body).decode(),
                    "encoding": "base64",
                },
            },
        }
        for item in exchanges
    ]
    return json.dumps({"log": {"version": "1.2", "entries": entries}})


CASSETTE_REQUEST = {
    "method": "POST",
    "uri": CHAT,
    "body": json.dumps(ask(user("Hi"))),
    "headers": {"a": ["b"]},
}

# Ollama's generate endpoint has neither history nor tools, and is tested by itself.
WRITABLE = [c for c in BUILT_IN if c.encodes and c.conversational and c.operation != "generate"]
