"""A client or a server of the official Python SDK, whose own spans go to $OTEL_EXPORTER_OTLP_ENDPOINT."""

import asyncio
import sys

from mcp import Client
from mcp.server import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": sys.argv[1]}))
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


def greet() -> str:
    return "hello"


async def call(url: str) -> None:
    async with Client(url) as client:
        await client.call_tool("python__greet")


if sys.argv[1] == "client":
    asyncio.run(call(sys.argv[2]))
else:
    server = MCPServer("traced")
    server.add_tool(greet)
    server.run()
