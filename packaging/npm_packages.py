"""An npm package with each binary, and the one that users name, which depends on them all as optional."""

import json
import shutil
from pathlib import Path

from release import NAME, REPOSITORY, ROOT, Release, output_of, package_page, put


def pack_npm(release: Release, stage: Path, out: Path) -> None:
    def pack(name: str, **fields: object) -> None:
        manifest = {
            "name": name,
            "version": release.version,
            "description": release.summary,
            "license": "MIT",
        }
        # npm accepts a package from a workflow only if it names that workflow's repository.
        if REPOSITORY:
            fields["repository"] = f"github:{REPOSITORY}"
        put(stage / name / "package.json", json.dumps(manifest | fields, indent=2))
        shutil.copy(ROOT / "LICENSE", stage / name)
        output_of("npm", "pack", "--silent", "--pack-destination", out, stage / name)

    # npm's filter for spam often refuses a new name that has "win32" in it.
    names = [
        f"{NAME}-{binary.platform.npm_os}-{binary.platform.npm_cpu}".replace(
            "win32", "windows"
        )
        for binary in release.binaries
    ]
    for name, binary in zip(names, release.binaries, strict=True):
        put(stage / name / binary.file_name, binary.content, 0o755)
        put(stage / name / "LICENSES.txt", binary.licences)
        libc = {"libc": ["glibc"]} if binary.platform.npm_os == "linux" else {}
        # Yarn would leave it in a zip file, where it cannot be run.
        pack(
            name,
            os=[binary.platform.npm_os],
            cpu=[binary.platform.npm_cpu],
            preferUnplugged=True,
            **libc,
        )

    put(
        stage / NAME / "launcher.cjs",
        (ROOT / "packaging/launcher.cjs").read_bytes(),
        0o755,
    )
    put(stage / NAME / "README.md", package_page())
    pack(
        NAME,
        bin={NAME: "launcher.cjs"},
        optionalDependencies=dict.fromkeys(names, release.version),
    )
