#!/bin/sh
# Runs a cargo command that lints as it builds for Windows, which saves Clippy a pass of its own over every library.
set -eu

RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver)
# One lint objects to guards that have nothing to undo on Windows. The other misreads MinGW's `thread_local!`.
lints='-Dwarnings -Aclippy::drop_non_drop -Aclippy::missing_const_for_thread_local'
# These tests compile no wasm, so Cranelift may stay unoptimized.
CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="$lints -Copt-level=0 -Cdebug-assertions=off"
export RUSTC_WORKSPACE_WRAPPER CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS
exec "$@"
