import asyncio
import json
import ssl
import threading

from google import genai
from websockets.sync.server import serve

CALL = {"id": "function-call-4711", "name": "weather", "args": {"city": "Oslo"}}
ANSWERS = {
    "setup": [{"setupComplete": {}}],
    "client_content": [{"toolCall": {"functionCalls": [CALL]}}],
    "tool_response": [
        {"serverContent": {"modelTurn": {"parts": [{"text": "Sunny."}]}}},
        {"serverContent": {"turnComplete": True}},
        {"usageMetadata": {"promptTokenCount": 9, "responseTokenCount": 2}},
    ],
}


def gemini(socket):
    for message in socket:
        for answer in ANSWERS[next(iter(json.loads(message)))]:
            socket.send(json.dumps(answer).encode())


async def talk(url):
    """The SDK speaks TLS on a socket, whatever its base URL says."""
    trusting = ssl.create_default_context()
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    options = {"base_url": url, "async_client_args": {"ssl": trusting}}
    client = genai.Client(api_key="dummy-gemini-key", http_options=options)
    config = {"tools": [{"function_declarations": [{"name": "weather"}]}]}
    said = ""
    async with client.aio.live.connect(model="gemini-live-2.5-flash", config=config) as session:
        await session.send_client_content(turns={"role": "user", "parts": [{"text": "Weather?"}]})
        async for message in session.receive():
            if message.tool_call:
                result = {"id": CALL["id"], "name": "weather", "response": {"output": "sunny"}}
                await session.send_tool_response(function_responses=[result])
            said += message.text or ""
        return said, (await anext(session.receive())).usage_metadata.prompt_token_count


def test_a_session_is_recorded_as_a_run_and_replayed(tracer):
    with serve(gemini, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        upstream = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        recorder = tracer.serve("record", "--upstream", upstream, "-o", "live.json")
        assert asyncio.run(talk(recorder.url)) == ("Sunny.", 9)
        recorder.stop()
    [run] = json.loads(tracer("show", "last", "--json").stdout)["runs"]
    assert (run["input"], run["tool_chain"], run["findings"]) == ("Weather?", ["weather"], [])
    assert (run["step_count"], run["input_tokens"], run["output_tokens"]) == (2, 9, 2)
    assert "dummy-gemini-key" not in (tracer.folder / "live.json").read_text()

    replay = tracer.serve("replay", "live.json", "--proxy")
    assert asyncio.run(talk(replay.url)) == ("Sunny.", 9)
    assert replay.stop() == 0
