#!/bin/sh
# Runs a cargo command that lints as it builds for Windows, which saves Clippy a pass of its own over every library.
set -eu

RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver)
# These tests compile no wasm, so Cranelift may stay unoptimized.
CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS='-Dwarnings -Copt-level=0 -Cdebug-assertions=off'
export RUSTC_WORKSPACE_WRAPPER CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS
exec "$@"
