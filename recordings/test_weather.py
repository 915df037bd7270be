"""One three-step tool loop in four libraries, replayed from the folder beside this file.

The answers were recorded from a scripted provider, not from a real model.
"""

import json
from datetime import date

import pytest

QUESTION = "What is the weather in Paris?"
ANSWER = "It is sunny in Paris."


def instructions():
    # The date is new each day, and the tests stay green.
    return f"You report the weather. Today is {date.today()}."


def get_city_code(city: str) -> str:
    """Look up a city's three-letter code."""
    return city[:3].upper()


def get_weather(code: str) -> str:
    """Get the weather for a city code."""
    return "sunny"


def test_openai(tracer_recording):
    from openai import OpenAI

    def tool(name, argument):
        schema = {"type": "object", "properties": {argument: {"type": "string"}}}
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    client, tools = OpenAI(), [tool("get_city_code", "city"), tool("get_weather", "code")]
    messages = [
        {"role": "system", "content": instructions()},
        {"role": "user", "content": QUESTION},
    ]
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            result = globals()[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    assert message.content == ANSWER
    assert [(call.name, call.args, call.result) for call in tracer_recording.tool_calls] == [
        ("get_city_code", {"city": "Paris"}, "PAR"),
        ("get_weather", {"code": "PAR"}, "sunny"),
    ]


@pytest.mark.tracer
def test_anthropic():
    from anthropic import Anthropic, beta_tool

    runner = Anthropic().beta.messages.tool_runner(
        model="claude-sonnet-4-6",
        max_tokens=1024,
        system=instructions(),
        tools=[beta_tool(get_city_code), beta_tool(get_weather)],
        messages=[{"role": "user", "content": QUESTION}],
    )
    assert runner.until_done().content[0].text == ANSWER


@pytest.mark.tracer
@pytest.mark.asyncio
async def test_microsoft_agent_framework():
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatClient

    client = OpenAIChatClient(model="gpt-4o")
    agent = Agent(client=client, instructions=instructions(), tools=[get_city_code, get_weather])
    assert (await agent.run(QUESTION)).text == ANSWER


@pytest.mark.tracer
def test_langchain():
    from langchain.agents import create_agent

    agent = create_agent(
        "openai:gpt-4o", [get_city_code, get_weather], system_prompt=instructions()
    )
    assert agent.invoke({"messages": [QUESTION]})["messages"][-1].content == ANSWER
