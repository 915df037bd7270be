"""A client of the sessions API."""

import json
from pathlib import Path

import httpx

from tests.support.traffic import ask, user


class Opened:
    def __init__(self, client, answer):
        self._client = client
        self.id, self.url, self.env = answer["id"], answer["url"], answer["env"]

    def ask(self, text, timeout=30, **parameters):
        body = ask(user(text), **parameters)
        url = f"{self.env['OPENAI_BASE_URL']}/chat/completions"
        return self._client.post(url, json=body, timeout=timeout)

    def say(self, text):
        return self.ask(text).raise_for_status().json()["choices"][0]["message"]["content"]

    def read(self):
        return self._client.get(f"/_tracer/sessions/{self.id}").raise_for_status().json()

    def finish(self, passed=True):
        reply = self._client.post(f"/_tracer/sessions/{self.id}/finish", json={"passed": passed})
        return reply.raise_for_status().json()


class Served:
    """`tracer serve`, with `provider` as each session's OpenAI."""

    def __init__(self, tracer, provider, *args):
        self.tracer, self.provider = tracer, provider
        self.server = tracer.serve("serve", *args)
        self.folder = Path(tracer.folder, "recordings")
        limits = httpx.Limits(max_connections=None)
        self.client = httpx.Client(
            base_url=self.server.url, verify=False, limits=limits, timeout=30
        )

    def post(self, **asked):
        env = {"OPENAI_BASE_URL": f"{self.provider.url}/v1"}
        return self.client.post("/_tracer/sessions", json={"env": env, **asked})

    def open(self, recording, mode="replay", **options):
        reply = self.post(recording=recording, mode=mode, **options)
        assert reply.status_code == 201, reply.text
        return Opened(self.client, reply.json())

    def run(self, recording, mode, texts, **options):
        session = self.open(recording, mode, **options)
        return [*map(session.say, texts)], session.finish()

    def write(self, name, *pairs):
        """A recording of questions and their answers."""
        steps = [
            {
                "request": {"url": "/v1/chat/completions", "body": ask(user(question))},
                "answer": {"text": answer},
            }
            for question, answer in pairs
        ]
        return self.tracer.write(f"recordings/{name}", json.dumps({"version": 1, "steps": steps}))

    def answers_in(self, name):
        steps = json.loads((self.folder / name).read_text())["steps"]
        return [step["answer"].get("text") for step in steps if "answer" in step]
