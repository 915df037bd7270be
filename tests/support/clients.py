"""Unchanged clients, configured only as their own documentation says. Each prints its answer."""

import json
import os
import sys
import urllib.request

ASKED = [{"role": "user", "content": "Hi"}]


def gemini():
    from google import genai

    with genai.Client(api_key="test") as client:
        return "".join(
            c.text or "" for c in client.models.generate_content_stream(model="g", contents="Hi")
        )


def bedrock():
    import boto3

    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "secret"}
    client = boto3.client(
        "bedrock-runtime", "us-east-1", endpoint_url=os.environ["SECURE_URL"], **keys
    )
    reply = client.converse_stream(
        modelId="a.b:0", messages=[{"role": "user", "content": [{"text": "Hi"}]}]
    )
    return "".join(
        e["contentBlockDelta"]["delta"]["text"] for e in reply["stream"] if "contentBlockDelta" in e
    )


def ollama():
    import ollama

    return "".join(chunk.message.content for chunk in ollama.chat("m", ASKED, stream=True))


def local():
    body = json.dumps({"model": "local", "messages": ASKED}).encode()
    with urllib.request.urlopen(os.environ["LOCAL_URL"] + "/v1/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(globals()[name]())
