"""The same chat for ASGI and for WSGI. `?by=` chooses another way for the call to take."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flask
import openai
import requests
from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import HTMLResponse, StreamingResponse

client, pool = openai.OpenAI(max_retries=0), ThreadPoolExecutor(1)
async_client = openai.AsyncOpenAI(max_retries=0)


def body(prompt):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}]}


def ask(prompt):
    return client.chat.completions.create(**body(prompt)).choices[0].message.content


def stream(prompt):
    for chunk in client.chat.completions.create(**body(prompt), stream=True):
        yield "".join(choice.delta.content or "" for choice in chunk.choices)


def by_requests(prompt):
    reply = requests.post(f"{client.base_url}chat/completions", json=body(prompt))
    return reply.json()["choices"][0]["message"]["content"]


def in_a_thread(prompt):
    said = []
    (thread := threading.Thread(target=lambda: said.append(by_requests(prompt)))).start()
    thread.join()
    return said[0]


def in_a_child(prompt):
    script = f"import agent; print(agent.ask({prompt!r}))"
    return subprocess.check_output([sys.executable, "-c", script], text=True)


async def async_stream(prompt):
    asked = async_client.chat.completions.create(**body(prompt), stream=True)
    async for chunk in await asyncio.create_task(asked):
        yield "".join(choice.delta.content or "" for choice in chunk.choices)


WAYS = {
    "generator": stream,
    "pool": lambda prompt: [pool.submit(ask, prompt).result()],
    "thread": lambda prompt: [in_a_thread(prompt)],
    "child": lambda prompt: [in_a_child(prompt)],
}
GREETING, PAGE = ask(os.environ.get("GREETING", "Boot")), Path("index.html").read_text()
asgi, wsgi = FastAPI(), flask.Flask(__name__)
asgi.get("/")(lambda: HTMLResponse(PAGE))
wsgi.get("/")(lambda: PAGE)


@asgi.post("/chat")
async def chat(request: Request, by: str = ""):
    return StreamingResponse(WAYS.get(by, async_stream)((await request.body()).decode()))


@asgi.websocket("/")
async def talk(socket: WebSocket):
    await socket.accept()
    await socket.send_text(await asyncio.to_thread(ask, await socket.receive_text()))


@wsgi.post("/chat")
def wsgi_chat():
    way = WAYS.get(flask.request.args.get("by"), stream)
    return flask.Response(way(flask.request.get_data(as_text=True)))
