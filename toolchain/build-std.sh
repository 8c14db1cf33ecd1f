#!/bin/sh
# build-std.sh TARGET OPT-LEVEL: adds a target to a toolchain that has only rust-src, as `rustup target add` would.
# Doing it once keeps unstable cargo flags, and the rebuilds that they cause, out of the real build.
set -eu

target=$1
libdir=$(rustc --print target-libdir --target "$target")
[ ! -d "$libdir" ] || exit 0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
sources=$(rustc --print sysroot)/lib/rustlib/src/rust
export RUSTC_BOOTSTRAP=1
cargo new --quiet --lib --vcs none "$scratch/empty"
# Link-time optimization needs the bitcode.
CARGO_ENCODED_RUSTFLAGS=$(printf '%s\037%s' -Cembed-bitcode=yes "--remap-path-prefix=$sources=rust") \
    cargo build -Zbuild-std=std,test,panic_abort --release --config "profile.release.opt-level=$2" \
    --manifest-path "$scratch/empty/Cargo.toml" --target "$target" --target-dir "$scratch/target"

mkdir "$scratch/lib"
find "$scratch/target/$target" \( -name 'lib*-*.rlib' -o -name 'lib*-*.rmeta' \) ! -name 'libempty-*' \
    -exec cp {} "$scratch/lib" \;
case $target in *-windows-gnu)
    for object in rsbegin rsend; do
        rustc --target "$target" --emit obj -o "$scratch/lib/$object.o" "$sources/library/rtstartup/$object.rs"
    done
    ;;
esac
mkdir -p "$(dirname "$libdir")"
mv "$scratch/lib" "$libdir"
