"""The weather agent in the real SDKs. As a script, it runs the variants named in its arguments."""

import asyncio
import json
import os
import sys

QUESTION = "What is the weather in Paris?"
SYSTEM = "You report the weather."
TOOLS = {
    "get_city_code": ("city", "PAR"),
    "get_weather": ("code", "sunny"),
}


def schema(name):
    argument = TOOLS[name][0]
    return {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}


async def settle(value):
    return await value if hasattr(value, "__await__") else value


async def drain(manager, final):
    """Read one of the SDKs' stream helpers to its end, whether it is synchronous or not."""
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, final)()
    with manager as stream:
        return getattr(stream, final)()


async def chat(client, stream):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    tools = [{"type": "function", "function": {"name": n, "parameters": schema(n)}} for n in TOOLS]
    while True:
        api = client.chat.completions
        request = {"model": "gpt-4o", "messages": messages, "tools": tools}
        reply = (
            drain(api.stream(**request), "get_final_completion")
            if stream
            else api.create(**request)
        )
        message = (await settle(reply)).choices[0].message
        if not message.tool_calls:
            return message.content
        made = [
            (call.id, call.function.name, call.function.arguments) for call in message.tool_calls
        ]
        echo = [
            {"id": i, "type": "function", "function": {"name": n, "arguments": a}}
            for i, n, a in made
        ]
        messages.append({"role": "assistant", "tool_calls": echo})
        messages += [
            {"role": "tool", "tool_call_id": i, "content": TOOLS[n][1]} for i, n, _ in made
        ]


async def responses(client, stream):
    tools = [{"type": "function", "name": name, "parameters": schema(name)} for name in TOOLS]
    request = {"model": "gpt-4o", "instructions": SYSTEM, "tools": tools, "input": QUESTION}
    while True:
        api = client.responses
        reply = (
            drain(api.stream(**request), "get_final_response") if stream else api.create(**request)
        )
        reply = await settle(reply)
        made = [item for item in reply.output if item.type == "function_call"]
        if not made:
            return reply.output_text
        request["previous_response_id"] = reply.id
        request["input"] = [
            {"type": "function_call_output", "call_id": call.call_id, "output": TOOLS[call.name][1]}
            for call in made
        ]


async def messages(client, stream):
    history = [{"role": "user", "content": QUESTION}]
    tools = [{"name": name, "input_schema": schema(name)} for name in TOOLS]
    request = {"model": "claude-test", "max_tokens": 99, "system": SYSTEM, "tools": tools}
    while True:
        api, request["messages"] = client.messages, history
        reply = (
            drain(api.stream(**request), "get_final_message") if stream else api.create(**request)
        )
        content = (await settle(reply)).content
        made = [block for block in content if block.type == "tool_use"]
        if not made:
            return content[-1].text
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": TOOLS[b.name][1]} for b in made
        ]
        history += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]


def run(api, stream=False, asynchronous=False, **options):
    if api == "messages":
        import anthropic

        kind = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
    else:
        import openai

        kind = openai.AsyncOpenAI if asynchronous else openai.OpenAI

    async def loop():
        client = kind(**{"api_key": "test-key", **options})
        try:
            return await globals()[api](client, stream)
        finally:
            await settle(client.close())

    return asyncio.run(loop())


def run_at(url, api, **options):
    return run(api, base_url=url if api == "messages" else f"{url}/v1", **options)


if __name__ == "__main__":
    fixed = json.loads(os.environ.get("CLIENT_OPTIONS", "{}"))
    for variant in sys.argv[1:]:
        print(run(variant.split("-")[0], "stream" in variant, "async" in variant, **fixed))
