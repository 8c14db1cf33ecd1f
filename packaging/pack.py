"""Packs binaries as archives, npm packages and wheels, with their checksums. It publishes nothing."""

import argparse
import hashlib
import tempfile
from pathlib import Path

from archives import lay_out_image, pack_archives
from licences import licences
from npm_packages import pack_npm
from release import NAME, PLATFORMS, Binary, Release, crates, output_of, put
from wheels import pack_wheels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="where the packages go; it must be empty or absent"
    )
    parser.add_argument(
        "binaries",
        nargs="+",
        metavar="TARGET=FILE",
        help=f"TARGET is one of {', '.join(PLATFORMS)}",
    )
    arguments = parser.parse_args()
    out: Path = arguments.folder.resolve()
    files = {
        target: Path(file).resolve()
        for target, _, file in (pair.partition("=") for pair in arguments.binaries)
    }
    native = output_of("rustc", "--print", "host-tuple").decode().strip()
    if native not in files or not files.keys() <= PLATFORMS.keys():
        parser.error(
            f"give a binary for {native}, and others only for {', '.join(PLATFORMS)}"
        )
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        parser.error(f"{out} is not empty")

    own = next(crate for crate in crates(native) if crate["name"] == NAME)
    binaries = [
        Binary(target, file.read_bytes(), licences(target))
        for target, file in files.items()
    ]
    release = Release(own["version"], own["description"], binaries)
    with tempfile.TemporaryDirectory() as stage:
        pack_archives(release, files[native], Path(stage, "archives"), out)
        pack_npm(release, Path(stage, "npm"), out)
        pack_wheels(release, Path(stage, "wheels"), out)
    sums = "".join(
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
        for file in sorted(out.iterdir())
    )
    put(out / "SHA256SUMS", sums)
    lay_out_image(release, out / "image")
    print(sums, end="")


if __name__ == "__main__":
    main()
