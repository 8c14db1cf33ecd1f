"""An archive for each platform, and the folder that the container image is built from."""

import shutil
from pathlib import Path

from release import NAME, ROOT, Release, output_of, put

# With all that its pages link to.
MANUAL = [
    "README.md",
    "LICENSE",
    "docs",
    "examples",
    "wit",
    "packaging/Containerfile",
    "tests/interop/search-queries.json",
    "tests/support/edge.ts",
]
COMPLETIONS = {
    "bash": f"{NAME}.bash",
    "elvish": f"{NAME}.elv",
    "fish": f"{NAME}.fish",
    "powershell": f"{NAME}.ps1",
    "zsh": f"_{NAME}",
}


def pack_archives(release: Release, runnable: Path, stage: Path, out: Path) -> None:
    """`runnable` is a binary for this machine. What it writes is the same on every platform."""
    shared = stage / "shared"
    # git leaves out whatever has been built in the examples.
    for file in output_of("git", "ls-files", *MANUAL).decode().splitlines():
        (shared / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, shared / file)
    for shell, file in COMPLETIONS.items():
        put(shared / "completions" / file, output_of(runnable, "completions", shell))
    output_of(runnable, "man-pages", shared / "man/man1")
    output_of(runnable, "export", shared / "bridge.wasm")

    for binary in release.binaries:
        name = f"{NAME}-{release.version}-{binary.target}"
        shutil.copytree(shared, stage / name)
        put(stage / name / binary.file_name, binary.content, 0o755)
        put(stage / name / "LICENSES.txt", binary.licences)
        kind = "zip" if binary.platform.npm_os == "win32" else "gztar"
        shutil.make_archive(
            str(out / name), kind, stage, name, owner="root", group="root"
        )


def lay_out_image(release: Release, out: Path) -> None:
    for binary in release.binaries:
        if folder := binary.platform.image_folder:
            put(out / folder / NAME, binary.content, 0o755)
            # The processors link the same crates.
            put(out / "LICENSES.txt", binary.licences)
