#!/bin/sh
# build-core.sh COMMIT FILE: builds the core of an earlier commit, as that commit's host/build.rs did. Needs jco on PATH.
set -eu
commit=$1 out=$2
cd "$(dirname "$0")/../.."
git cat-file -e "$commit" 2>/dev/null || { echo "this clone lacks $commit. Run: git fetch --unshallow" >&2 && exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git archive "$commit" | tar -x -C "$scratch"
CARGO_ENCODED_RUSTFLAGS=$(printf '%s\037%s' -Ctarget-feature=+simd128 "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo") \
    cargo rustc --quiet --locked --manifest-path "$scratch/Cargo.toml" --package mcp-bridge-guest --crate-type cdylib \
    --profile component --target wasm32-unknown-unknown --target-dir "$scratch/target"
jco new "$scratch/target/wasm32-unknown-unknown/component/mcp_bridge_guest.wasm" --output "$scratch/bridge.wasm"
mkdir -p "$(dirname "$out")"
mv "$scratch/bridge.wasm" "$out"
