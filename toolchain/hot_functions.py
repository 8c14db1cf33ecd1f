"""hot_functions.py BINARY: writes the linker script that puts the functions of an ordinary run side by side.

Linux maps a binary 64 kB at a time. Scattered among the others, these functions take five times their size in memory.
The binary must have its symbols.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).parent.parent / "tests"
# Each gets a place of its own, so that a run with no TLS maps none of that.
RUNS = [
    ["install/both-verbs.test.ts"],
    ["--test-name-pattern=HTTPS works with the system", "e2e/connect-network.test.ts"],
]
# The standard library's names change with each Rust, and the watchdog runs outside the emulator.
ALWAYS = {"_R", "_ZN18mcp_bridge_process4unix"}
# A whole module or type is taken if it adds no more unused bytes than this, which keeps the list short.
SLACK = 3_000
LONGEST = 110


def executed(binary: Path, run: list[str]) -> set[str]:
    """qemu logs the name of each function that it translates."""
    with tempfile.TemporaryDirectory() as folder:
        emulator = [
            "qemu-x86_64",
            "-d",
            "in_asm",
            "-D",
            f"{folder}/%d.log",
            str(binary),
        ]
        wrapper = Path(folder, "bridge")
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(emulator)} "$@"\n')
        wrapper.chmod(0o700)
        env = {**os.environ, "MCP_BRIDGE_BIN": str(wrapper)}
        subprocess.run(
            ["node", "--test", *run], cwd=TESTS, env=env, stdout=sys.stderr, check=True
        )
        logs = (log.read_text() for log in Path(folder).glob("*.log"))
        return {
            name
            for log in logs
            for name in re.findall(r"^IN: (_ZN\S+)", log, re.MULTILINE)
        }


def prefixes(symbol: str) -> Iterator[str]:
    """From its crate to its whole path. The hash at the end differs from build to build."""
    end = len("_ZN")
    while (length := re.match(r"\d+", symbol[end:])) and not re.match(
        r"17h[0-9a-f]{16}E", symbol[end:]
    ):
        end += length.end() + int(length[0])
        yield symbol[:end]


def hot_prefixes(binary: Path, used: set[str]) -> set[str]:
    unused_bytes = Counter[str]()
    symbols = subprocess.check_output(
        ["nm", "--print-size", "--defined-only", binary], text=True
    )
    for size, symbol in re.findall(r"^\w+ (\w+) [tT] (_ZN\S+)", symbols, re.MULTILINE):
        if symbol not in used:
            unused_bytes.update(dict.fromkeys(prefixes(symbol), int(size, 16)))
    paths = [list(prefixes(symbol)) for symbol in used]
    return {
        next((prefix for prefix in path if unused_bytes[prefix] <= SLACK), path[-1])
        for path in paths
    }


def script(binary: Path) -> Iterator[str]:
    yield "/* Made by `./x hot-functions`. A name that no longer exists does no harm. */"
    yield "SECTIONS { .text.hot : {"
    placed: set[str] = set()
    for run in RUNS:
        used = executed(binary, run)
        if not used:
            sys.exit("no function was seen to run; does the binary have its symbols?")
        new = {
            prefix[:LONGEST] for prefix in hot_prefixes(binary, used) | ALWAYS
        } - placed
        yield from ["*(", *(f".text*.{prefix}*" for prefix in sorted(new)), ")"]
        placed |= new
    yield "} } INSERT BEFORE .text;"


if __name__ == "__main__":
    Path(__file__).with_name("hot-functions.ld").write_text(
        "\n".join(script(Path(sys.argv[1]).resolve())) + "\n"
    )
