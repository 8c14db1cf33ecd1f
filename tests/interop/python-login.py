"""The official Python client logs in from a URL alone, and calls `echo`.

Usage: python-login.py URL. It prints the address to open, and then the answer.
"""

import asyncio
import sys

import httpx2
from mcp import Client, types
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


async def show(url: str) -> None:
    print(url, flush=True)


async def main(url: str) -> None:
    auth = BrowserAuth("Python", open_url=show)
    async with (
        httpx2.AsyncClient(auth=auth, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        block = (await client.call_tool("echo", {"text": "hello"})).content[0]
        assert isinstance(block, types.TextContent), block
        print(f"answer: {block.text}")


asyncio.run(main(sys.argv[1]))
