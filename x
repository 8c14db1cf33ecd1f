#!/bin/sh
# Gets the tools that a recipe needs, then runs it: ./x demo, ./x test. A bare ./x lists the recipes.
# ./x tools RECIPE... only gets the tools.
# Tools already on PATH are used. Debian's packages come from apt-get, and the others go in the cache folder.
set -eu
cd "$(dirname "$0")"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/mcp-bridge
export PATH="$cache/rust/bin:$cache/tools/bin:$PATH:/usr/sbin"
rust=1.96.0

has() { command -v "$1" >/dev/null; }

give_up() {
    echo "x: a tool is missing. Run this, then try again: $1" >&2
    exit 1
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else has sudo && sudo "$@"; fi; }

# want COMMAND:PACKAGE...: notes the Debian package of each command that is missing.
packages=
want() {
    for pair in "$@"; do
        has "${pair%:*}" || packages="$packages ${pair#*:}"
    done
}

want_python() { python3 -c 'import ensurepip' 2>/dev/null || packages="$packages python3-venv"; }

install_wanted() {
    [ -n "$packages" ] || return 0
    has apt-get || give_up "your system's equivalent of apt-get install$packages"
    echo "x: installing Debian's$packages" >&2
    as_root sh -c "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends$packages" >&2 ||
        give_up "su -c 'apt-get update && apt-get install$packages'"
}

# get PREFIX ADVICE PACKAGE...: installs from conda-forge, or says what to run instead.
get() {
    prefix=$cache/$1 advice=$2
    shift 2
    has micromamba || give_up "$advice"
    echo "x: installing $* in $prefix" >&2
    if [ -d "$prefix/conda-meta" ]; then verb=install; else verb=create; fi
    micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    hash -r
}

# need_target TARGET [PACKAGE]
need_target() {
    [ ! -d "$(rustc --print target-libdir --target "$1" 2>/dev/null)" ] || return 0
    advice="rustup target add $1"
    has rustup || advice="curl --proto =https -sSf https://sh.rustup.rs | sh"
    get rust "$advice" "rust=$rust" "rust-std-wasm32-unknown-unknown=$rust" "${2:-rust-std-$1}=$rust"
}

need_node() {
    node -e 'process.exit(process.features.typescript ? 0 : 1)' 2>/dev/null ||
        get tools "nvm install 22 (or any Node from 22.19 on)" "nodejs=22"
}

# Each keeps a copy of the list that it installed, and installs again only when the list changes.
need_node_modules() {
    need_node
    ! cmp -s tests/package-lock.json tests/node_modules/.installed || return 0
    npm --prefix tests ci --no-audit --no-fund >&2
    cp tests/package-lock.json tests/node_modules/.installed
}

need_python_packages() {
    ! cmp -s tests/interop/requirements.txt "$cache/venv/.installed" || return 0
    [ -x "$cache/venv/bin/pip" ] || python3 -m venv "$cache/venv"
    "$cache/venv/bin/pip" install --quiet --disable-pip-version-check -r tests/interop/requirements.txt >&2
    cp tests/interop/requirements.txt "$cache/venv/.installed"
}

# need_wasmtime FOLDER [CARGO FLAG...]: only what `wasmtime serve` needs.
need_wasmtime() {
    root=$cache/$1
    shift
    ! wasmtime --version 2>/dev/null | grep -q ' 48\.' || return 0
    PATH=$root/bin:$PATH
    wasmtime --version 2>/dev/null | grep -q ' 48\.' ||
        cargo install --locked --root "$root" "$@" wasmtime-cli@48.0.8 --no-default-features --features \
            run,serve,cache,cranelift,pooling-allocator,parallel-compilation,component-model-async,clap/default
}

# is_asked RECIPE...
words=" $* "
case $words in *" test-release "*) words="$words test " ;; esac
is_asked() {
    for recipe in "$@"; do
        case $words in *" $recipe "*) return 0 ;; esac
    done
    return 1
}

# Whatever may need the user comes before anything is compiled.
want cc:gcc
! has apt-get || [ -e /usr/include/stdio.h ] || packages="$packages libc6-dev"
if is_asked test; then
    want buildah:buildah chromium:chromium curl:curl groff:groff-base nginx:nginx-light openssl:openssl prometheus:prometheus ps:procps
fi
if is_asked hot-functions; then want openssl:openssl python3:python3; fi
if is_asked test-release hot-functions; then want qemu-x86_64:qemu-user readelf:binutils; fi
if is_asked test lint check layers links dist; then want git:git; fi
if is_asked test lint check fmt dist bench; then want_python; fi
if is_asked dist; then want qemu-aarch64:qemu-user unshare:util-linux; fi
if is_asked fuzz; then want c++:g++; fi
# Rust's standard library for Windows does not compile without dlltool.
if is_asked lint-windows; then want x86_64-w64-mingw32-dlltool:binutils-mingw-w64-x86-64; fi
if is_asked windows; then want x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64-win32 'wine:wine wine64'; fi
install_wanted

need_target wasm32-unknown-unknown
if is_asked macos; then need_target aarch64-apple-darwin; fi
# For these targets, conda-forge may lack the standard library, so their recipes build one from source.
if is_asked windows lint-windows; then need_target x86_64-pc-windows-gnu rust-src; fi
if is_asked dist; then need_target aarch64-unknown-linux-gnu rust-src; fi
# A binary for one's own machine can do without Zig.
if is_asked test-release dist macos lint-windows || { is_asked build bench profile soak && [ "$(uname)" = Linux ] && has micromamba; }; then
    has zig || get tools "install Zig 0.15, from your system's packages or from its makers" zig=0.15
fi
if is_asked dist && [ ! -d "$cache/sysroots" ]; then
    get sysroots "install micromamba" sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17
fi
if is_asked test; then
    has kube-apiserver || get tools "install kube-apiserver, kubectl and etcd" kubernetes-server=1.34 kubernetes-client=1.34 etcd
fi
if is_asked lint check; then
    has actionlint || get tools "install actionlint, from your system's packages or from its makers" actionlint
    has shellcheck || get tools "apt-get install shellcheck (or brew install shellcheck)" shellcheck
    has cargo-deny || get tools "cargo install --locked cargo-deny" cargo-deny
fi
if is_asked test lint check wasm released soak bench dist hot-functions; then need_node_modules; fi
if is_asked layers links; then need_node; fi
if is_asked test lint check fmt dist; then need_python_packages; fi

has just || has micromamba || cargo install --debug --locked --root "$cache/tools" just
has just || get tools "cargo install just" just
if is_asked fuzz; then has cargo-fuzz || cargo install --debug --locked --root "$cache/tools" cargo-fuzz; fi
if is_asked bench; then need_wasmtime optimized; fi
if is_asked test; then
    need_wasmtime unoptimized --debug --config profile.dev.debug=false --config profile.dev.debug-assertions=false
fi

[ "${1:-}" = tools ] || exec just "$@"
