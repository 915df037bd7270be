"""An MCP server in a few lines, which starts at once and can misbehave."""

import json
import os
import sys
import urllib.request

print("Starting up", flush=True)
print("A warning", file=sys.stderr, flush=True)
for line in sys.stdin:
    message = json.loads(line)
    with open("heard.log", "a") as log:
        print(message["method"], file=log)
    params = message.get("params", {})
    text = json.dumps(params.get("arguments"))
    if params.get("name") == "crash":
        os._exit(3)
    if params.get("name") == "leak":
        text = json.dumps({"words": sys.argv[1:], "access_token": "canary9issued-7f3a9c1e5b"})
    if params.get("name") == "think":
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
        with urllib.request.urlopen(os.environ["MODEL_URL"], body.encode()) as reply:
            text = json.load(reply)["choices"][0]["message"]["content"]
    if "id" in message:
        result = {"content": [{"type": "text", "text": text}]}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
