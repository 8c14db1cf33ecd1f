"""A wheel for each platform. Its script is the binary itself, so no Python stands between a client and it."""

import sys
from pathlib import Path

from release import NAME, Release, output_of, package_page, put


def pack_wheels(release: Release, stage: Path, out: Path) -> None:
    stem = f"{NAME.replace('-', '_')}-{release.version}"
    metadata = f"""\
Metadata-Version: 2.4
Name: {NAME}
Version: {release.version}
Summary: {release.summary}
License-Expression: MIT
License-File: LICENSES.txt
Description-Content-Type: text/markdown

{package_page()}"""
    for binary in release.binaries:
        folder = stage / binary.target
        about = folder / f"{stem}.dist-info"
        put(folder / f"{stem}.data/scripts" / binary.file_name, binary.content, 0o755)
        put(about / "licenses/LICENSES.txt", binary.licences)
        put(about / "METADATA", metadata)
        fields = ["Wheel-Version: 1.0", f"Generator: {NAME}", "Root-Is-Purelib: false"]
        put(
            about / "WHEEL",
            "\n".join([*fields, f"Tag: py3-none-{binary.wheel_tag}", ""]),
        )
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", out, folder)
