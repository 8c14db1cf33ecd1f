"""The official Python client tours server-everything, and prints what it saw as JSON.

Usage: python-client.py REVISION TARGET, where TARGET is a `Target` of routes.ts as JSON.
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters, types
from mcp.client import ClientRequestContext, Transport
from mcp.client.sse import sse_client

MODERN = "2026-07-28"
HANG_GUARD_SECONDS = 30


def server_at(target: dict[str, Any]) -> Transport | StdioServerParameters | str:
    if "command" in target:
        command, *args = target["command"]
        return StdioServerParameters(command=command, args=args)
    return sse_client(target["sse"]) if "sse" in target else str(target["url"])


def text_of(block: object) -> str:
    assert isinstance(block, types.TextContent | types.TextResourceContents), block
    return block.text


async def sample(
    context: ClientRequestContext, params: types.CreateMessageRequestParams
) -> types.CreateMessageResult:
    reply = types.TextContent(text=f"client on {text_of(params.messages[0].content)}")
    return types.CreateMessageResult(role="assistant", model="none", content=reply)


async def elicit(
    context: ClientRequestContext, params: types.ElicitRequestParams
) -> types.ElicitResult:
    name = f"client on {params.message}"
    return types.ElicitResult(action="accept", content={"name": name})


async def progress_steps(client: Client) -> list[int]:
    steps: asyncio.Queue[int] = asyncio.Queue()

    async def note(progress: float, total: float | None, message: str | None) -> None:
        steps.put_nowait(int(progress))

    work = {"duration": 0.3, "steps": 3}
    await client.call_tool(
        "trigger-long-running-operation", work, progress_callback=note
    )
    return [await steps.get() for _ in range(3)]


async def tour(client: Client) -> dict[str, str]:
    async def call(name: str, **arguments: object) -> str:
        return " ".join(map(text_of, (await client.call_tool(name, arguments)).content))

    sums = await asyncio.gather(*(call("get-sum", a=n, b=n) for n in range(1, 9)))
    blocks = (await client.call_tool("get-tiny-image")).content
    image = next(block for block in blocks if isinstance(block, types.ImageContent))
    resource = await client.read_resource("demo://resource/dynamic/text/7")
    prompt = await client.get_prompt("args-prompt", {"city": "Oslo"})
    tools = (await client.list_tools()).tools
    return {
        "tools": " ".join(sorted(tool.name for tool in tools)),
        "echo": await call("echo", message="Grüße,\n世界"),
        "sums": " ".join(sentence.split()[-1].rstrip(".") for sentence in sums),
        "image": f"{image.mime_type} {image.data}",
        "resource": text_of(resource.contents[0]),
        "prompt": text_of(prompt.messages[0].content),
        "progress": " ".join(map(str, await progress_steps(client))),
        "sampling": await call("trigger-sampling-request", prompt="tides"),
        "elicitation": await call("trigger-elicitation-request"),
    }


async def main(revision: str, target: str) -> None:
    client = Client(
        server_at(json.loads(target)),
        mode="auto" if revision == MODERN else "legacy",
        sampling_callback=sample,
        elicitation_callback=elicit,
    )
    async with asyncio.timeout(HANG_GUARD_SECONDS), client:
        assert client.protocol_version == revision, client.protocol_version
        print(json.dumps(await tour(client)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
