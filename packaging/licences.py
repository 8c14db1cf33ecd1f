"""The licences of all that a binary links, the core's libraries included."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from release import NAME, ROOT, crates, output_of

NOTICE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
INTRODUCTION = """\
The binary also holds the libraries below, unchanged. Each is a crate whose source is public under that name
and version. It further holds Rust's standard library (MIT OR Apache-2.0) and, on Linux, LLVM's libunwind
(Apache-2.0 WITH LLVM-exception) and Zig's compiler runtime (MIT).
"""


def licences(target: str) -> str:
    found = linked(NAME, target) | linked("mcp-bridge-guest", "wasm32-unknown-unknown")
    index = []
    users: defaultdict[str, list[str]] = defaultdict(list)
    for label, crate in sorted(found.items()):
        texts = notices(crate)
        for text in texts:
            users[text].append(label)
        # Then the terms stand below under another crate's name.
        holders = (
            ""
            if texts
            else f"; ships no text; by {', '.join(crate['authors']) or crate['repository']}"
        )
        index.append(f"{label}: {crate['license']}{holders}")
    sections = [f"{', '.join(labels)}\n\n{text}\n" for text, labels in users.items()]
    own = f"{NAME}\n\n{(ROOT / 'LICENSE').read_text()}"
    return f"\n{'=' * 80}\n".join(
        [own, "\n".join([INTRODUCTION, *index, ""]), *sections]
    )


def linked(package: str, target: str) -> dict[str, dict[str, Any]]:
    flags = [
        "--locked",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        f"--package={package}",
        f"--target={target}",
    ]
    labels = {
        " ".join(line.split()[:2])
        for line in output_of("cargo", "tree", *flags).decode().splitlines()
    }
    others = {
        f"{crate['name']} v{crate['version']}": crate
        for crate in crates(target)
        if crate["source"]
    }
    return {label: crate for label, crate in others.items() if label in labels}


def notices(crate: dict[str, Any]) -> list[str]:
    """From the whole crate, since some carry the code of others."""
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    named = [
        file
        for file in files
        if NOTICE_FILE.match(file.name) and file.is_file() and file.suffix != ".rs"
    ]
    return list(
        dict.fromkeys(file.read_text(errors="replace").strip() for file in named)
    )
