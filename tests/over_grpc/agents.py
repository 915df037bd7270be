"""A two-step tool loop in each SDK, whose clients are made at import."""

import asyncio
import os
import sys

PROMPT = os.environ.get("PROMPT", "Weather in Paris?")
KEY = os.environ.get("MODEL_KEY", "canary-4f9a1c77e2d04b6b")
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("city", "unit", "day", "hour", "zone")},
}


def xai():
    import xai_sdk
    from xai_sdk.chat import tool, tool_result, user

    client = xai_sdk.Client(api_key=KEY, api_host="xai.test")
    asked = {"model": "grok-4", "tools": [tool("weather", "Looks it up.", SCHEMA)]}

    def run(stream):
        chat = client.chat.create(**asked, messages=[user(PROMPT)])
        while (answer := [*chat.stream()][-1][0] if stream else chat.sample()).tool_calls:
            chat.append(answer).append(tool_result("sunny", answer.tool_calls[0].id))
        return answer.content

    async def once_more():
        async with xai_sdk.AsyncClient(api_key=KEY, api_host="xai.test") as waiting:
            chat = waiting.chat.create(**asked, messages=[user(PROMPT)])
            chat.append(await chat.sample()).append(tool_result("sunny", "call_1"))
            return "".join([chunk.content async for _, chunk in chat.stream()])

    return lambda: [run(False), run(True), asyncio.run(once_more())]


def vertex():
    import vertexai
    from google.oauth2.credentials import Credentials
    from vertexai.generative_models import FunctionDeclaration, GenerativeModel, Part, Tool

    where = {"project": "shop", "location": "us-central1", "api_endpoint": "vertex.test"}
    vertexai.init(**where, credentials=Credentials(KEY))
    tools = [Tool([FunctionDeclaration(name="weather", parameters=SCHEMA)])]
    model = GenerativeModel("gemini-2.5-flash", tools=tools)

    def run(stream):
        chat = model.start_chat()
        for said in (PROMPT, Part.from_function_response("weather", {"content": "sunny"})):
            answer = chat.send_message(said, stream=stream)
            chunks = answer if stream else [answer]
            parts = [
                part.to_dict() for chunk in chunks for part in chunk.candidates[0].content.parts
            ]
        return "".join(part["text"] for part in parts)

    return lambda: [run(False), run(True)]


def langchain():
    from google.oauth2.credentials import Credentials
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_google_vertexai import ChatVertexAI

    where = {"project": "shop", "api_endpoint": "vertex.test", "credentials": Credentials(KEY)}
    tool = {"name": "weather", "description": "Looks it up.", "parameters": SCHEMA}
    model = ChatVertexAI(model="gemini-2.5-flash", max_retries=0, **where).bind_tools([tool])

    def run(ask):
        messages = [HumanMessage(PROMPT)]
        while (answer := ask(messages)).tool_calls:
            messages += [answer, ToolMessage("sunny", tool_call_id=answer.tool_calls[0]["id"])]
        return answer.text

    def streamed(messages):
        first, *rest = model.stream(messages)
        return sum(rest, first)

    return lambda: [run(model.invoke), run(streamed)]


def studio():
    from google.ai import generativelanguage_v1beta as api

    options = {"api_key": KEY, "api_endpoint": "studio.test"}
    client = api.GenerativeServiceClient(client_options=options)

    def run(ask):
        contents = [{"role": "user", "parts": [{"text": PROMPT}]}]
        contents.append(
            ask(model="models/gemini-2.5-flash", contents=contents)[0].candidates[0].content
        )
        result = {"name": "weather", "response": {"output": "sunny"}}
        contents.append({"role": "user", "parts": [{"function_response": result}]})
        chunks = ask(model="models/gemini-2.5-flash", contents=contents)
        return "".join(part.text for chunk in chunks for part in chunk.candidates[0].content.parts)

    return lambda: [
        run(lambda **asked: [client.generate_content(asked)]),
        run(lambda **asked: [*client.stream_generate_content(asked)]),
    ]


run = globals()[os.environ["SDK"]]()
if __name__ == "__main__":
    sys.stdout.write("\n".join(run()))
