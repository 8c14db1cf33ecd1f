"""An MCP server with one tool, which reads a file.

It checks no path itself: it sees only the folders of --allow-read.
"""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "wasm-server-python", "version": "0.1.0"},
}

READ_FILE = {
    "name": "read_file",
    "description": "Reads a text file",
    "inputSchema": {
        "type": "object",
        "properties": {"path": {"type": "string"}},
        "required": ["path"],
    },
}


class Run:
    """componentize-py finds `wasi:cli/run` by this name."""

    def run(self) -> None:
        # componentize-py leaves sys.stdout unbuffered, and Python then drops whatever
        # one write does not take. A buffered file writes all of a large message.
        with open(sys.stdout.fileno(), "w", encoding="utf-8") as output:
            for line in sys.stdin.buffer:
                message = json.loads(line)
                if "id" in message and "method" in message:
                    reply = {"jsonrpc": "2.0", "id": message["id"]}
                    reply |= answer(message["method"], message.get("params", {}))
                    print(json.dumps(reply), file=output, flush=True)


def answer(method: str, params: Json) -> Json:
    match method:
        case "initialize":
            return {"result": HELLO}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [READ_FILE]}}
        case "tools/call" if params.get("name") == READ_FILE["name"]:
            return {"result": read_file(params.get("arguments", {}).get("path"))}
        case "tools/call":
            return error(-32602, f"no tool is named {params.get('name')}")
        case _:
            return error(-32601, f"no method is named {method}")


def read_file(path: str) -> Json:
    try:
        text, is_error = Path(path).read_text(encoding="utf-8"), False
    except (OSError, TypeError, ValueError) as cause:
        text, is_error = str(cause), True
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}
