"""What every package is made from: the project's details, and a binary for each platform."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# The packages have the command's name, which is what npx and uvx look for.
NAME = "mcp-bridge-host"
# Such as "owner/name". The release workflow has it.
REPOSITORY = os.environ.get("GITHUB_REPOSITORY")


@dataclass(frozen=True)
class Platform:
    npm_os: str
    npm_cpu: str
    # On Linux the binary itself says which glibc it needs. The release workflow builds for macOS 11.
    wheel_tag: str
    image_folder: str | None = None


PLATFORMS = {
    "x86_64-unknown-linux-gnu": Platform(
        "linux", "x64", "manylinux_2_{glibc}_x86_64", "linux-amd64"
    ),
    "aarch64-unknown-linux-gnu": Platform(
        "linux", "arm64", "manylinux_2_{glibc}_aarch64", "linux-arm64"
    ),
    "x86_64-apple-darwin": Platform("darwin", "x64", "macosx_11_0_x86_64"),
    "aarch64-apple-darwin": Platform("darwin", "arm64", "macosx_11_0_arm64"),
    "x86_64-pc-windows-msvc": Platform("win32", "x64", "win_amd64"),
}


@dataclass(frozen=True)
class Binary:
    target: str
    content: bytes
    licences: str

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.target]

    @property
    def file_name(self) -> str:
        return f"{NAME}.exe" if self.platform.npm_os == "win32" else NAME

    @property
    def wheel_tag(self) -> str:
        needed = (
            int(minor) for minor in re.findall(rb"(?<=\0)GLIBC_2\.(\d+)", self.content)
        )
        return self.platform.wheel_tag.format(glibc=max(needed, default=17))


@dataclass(frozen=True)
class Release:
    version: str
    summary: str
    binaries: list[Binary]


def package_page() -> str:
    """What npm and PyPI show. The README's relative links would lead nowhere there."""
    page = (ROOT / "packaging/package-page.md").read_text()
    manual = f"\nThe [manual](https://github.com/{REPOSITORY}#manual) has the rest.\n"
    return page + manual if REPOSITORY else page


def output_of(*command: str | Path) -> bytes:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def crates(target: str) -> list[dict[str, Any]]:
    metadata = output_of(
        "cargo",
        "metadata",
        "--locked",
        "--format-version=1",
        f"--filter-platform={target}",
    )
    return list(json.loads(metadata)["packages"])


def put(path: Path, content: bytes | str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
