"""Python clients that ignore proxy variables. Each asks each URL given, and prints the answer."""

import asyncio
import http.client
import json
import ssl
import sys
from urllib.parse import urlsplit

import aiohttp
import certifi
import httpx
import urllib3

BODY = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})


def by_aiohttp(url):
    async def ask():
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certifi.where()))
        async with aiohttp.ClientSession(connector=connector) as session:
            return await (await session.post(url, data=BODY)).read()

    return asyncio.run(ask())


def by_urllib3(url):
    return urllib3.PoolManager().request("POST", url, body=BODY).data


def by_http_client(url):
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    link = kind(parts.netloc)
    link.request("POST", parts.path, BODY)
    return link.getresponse().read()


def by_httpx(url):
    return httpx.Client(transport=httpx.HTTPTransport()).post(url, content=BODY).content


for url in sys.argv[1:]:
    for way in (by_aiohttp, by_urllib3, by_http_client, by_httpx):
        print(way(url).decode())
