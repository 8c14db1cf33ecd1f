# Run these through ./x, which gets the tools first.

set positional-arguments

cache := env("XDG_CACHE_HOME", home_directory() / ".cache") / "mcp-bridge"
target := absolute_path(env("CARGO_TARGET_DIR", "target"))
venv := cache / "venv"

# The benchmark is a workspace of its own, so that its dependencies stay out of the product's.
benches := "--manifest-path benches/Cargo.toml --target-dir " + quote(cache / "target-bench")
fuzz_target := quote(cache / "target-fuzz")

# Workspaces of their own too, which are built for wasm.
wasm_crates := "examples/redactor examples/wasm-server tests/wasm benches/passthrough"

# The host is always built by itself. Beside other packages its libraries gain features, and wasmtime is compiled again.
host := "--package mcp-bridge-host"
guest := "--package mcp-bridge-guest"
others := "--workspace --exclude mcp-bridge-host --exclude mcp-bridge-guest"
dev_binary := quote(target / "debug/mcp-bridge-host")

release := "--release " + host + " --bin mcp-bridge-host"
zig_cc := quote(justfile_directory() / "toolchain/zig-cc.sh")

# Zig links against an old glibc. With it, the binary that is measured is the one that ships.
has_zig := if os() == "linux" { `command -v zig || true` } else { "" }
linker := if has_zig != "" { "-Clinker=toolchain/zig-cc.sh -Clink-arg=-Wl,-T,toolchain/hot-functions.ld" } else { "" }
glibc := "linux-gnu.2.17"
arm := "aarch64-unknown-linux-gnu"
arm_binary := quote(target / arm / "release/mcp-bridge-host")

windows := "x86_64-pc-windows-gnu"

# The tests under Wine compile no wasm, so Cranelift may stay unoptimized.
unoptimized := "CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS='-Copt-level=0 -Cdebug-assertions=off'"

# One lint objects to guards that have nothing to undo on Windows. The other misreads MinGW's `thread_local!`.
windows_lints := "-D warnings -A clippy::drop_non_drop -A clippy::missing_const_for_thread_local"

# Wine 8 cannot send Ctrl-Break, and its cmd.exe does not honour the escape for `%`.
beyond_wine := "--skip ctrl_break --skip percent_signs"

export PATH := justfile_directory() / "tests/node_modules/.bin:" + env("PATH")
export MCP_BRIDGE_BIN := target / "release/mcp-bridge-host"
export MCP_BRIDGE_WASM := target / "wasm"
export MCP_BRIDGE_RELEASED_CORE := cache / "released/06486af.wasm"
export MCP_BRIDGE_RIVALS := cache / "rivals"
export MCP_BRIDGE_PYTHON := venv / "bin/python"

[private]
list:
    @just --list --unsorted

# Serve the built-in demo server
demo *args: dev
    @exec {{ dev_binary }} serve --demo --status "$@"

# Build a binary to try, quickly and unoptimized
dev:
    cargo build {{ host }}

# Build the release binary
build:
    ZIG_TARGET={{ arch() }}-{{ glibc }} cargo rustc {{ release }} -- {{ linker }}

# Find out anew which functions an ordinary run uses, so that the linker keeps them together
hot-functions:
    cargo rustc {{ release }} -- -Cstrip=none
    python3 toolchain/hot_functions.py "$MCP_BRIDGE_BIN"

# Build the example plugins and server, and the wasm that the tests use
wasm:
    tests/wasm/build.sh "$MCP_BRIDGE_WASM"

# Build the released core, which the tests run under today's host
released:
    test -e "$MCP_BRIDGE_RELEASED_CORE" || tests/released/build-core.sh 06486af "$MCP_BRIDGE_RELEASED_CORE"

# Run the tests on the unoptimized binary: all suites, or those that are named
test *suites:
    @MCP_BRIDGE_BIN={{ dev_binary }} node tests/runner/main.ts dev "$@"

# The same on the release binary, with the tests that only it can pass
test-release *suites:
    @node tests/runner/main.ts build "$@"

# Run the core's tests alone, with no wasmtime to build
guest *args:
    cargo test {{ guest }} "$@"

# Format, lint, and run the Rust tests
check: fmt lint rust-tests

[private]
rust-tests *args:
    status=0; \
    cargo test {{ guest }} --no-fail-fast "$@" || status=1; \
    cargo test {{ others }} --no-fail-fast "$@" || status=1; \
    cargo test {{ host }} --no-fail-fast "$@" || status=1; \
    cargo test {{ benches }} --no-fail-fast "$@" || status=1; \
    exit $status

# Check the layers and the docs' links, and formatting, lints and types in every language
lint: layers links dev
    {{ dev_binary }} export {{ dev_binary }}.wasm
    cargo fmt --all --check
    cargo fmt --check --manifest-path benches/Cargo.toml
    cargo fmt --check --manifest-path fuzz/Cargo.toml
    cargo deny check licenses bans sources
    cargo clippy {{ host }} --all-targets -- -D warnings
    cargo clippy {{ guest }} --all-targets -- -D warnings
    cargo clippy {{ guest }} --target wasm32-unknown-unknown -- -D warnings
    cargo clippy {{ others }} --all-targets -- -D warnings
    cargo clippy {{ benches }} --all-targets -- -D warnings
    # Nothing is linked, so libFuzzer need not be compiled.
    CUSTOM_LIBFUZZER_PATH="$PWD/fuzz/Cargo.toml" \
        cargo clippy --manifest-path fuzz/Cargo.toml --target-dir {{ fuzz_target }} -- -D warnings
    for crate in {{ wasm_crates }}; do \
        cargo fmt --check --manifest-path $crate/Cargo.toml && \
        cargo clippy --release --manifest-path $crate/Cargo.toml --all-targets --target wasm32-unknown-unknown \
            --target-dir "$MCP_BRIDGE_WASM/target" -- -D warnings || exit; \
    done
    npm --prefix tests run lint
    examples/edge/workerd/build.sh {{ dev_binary }}.wasm
    tsc --project examples/edge/workerd
    tsc --noEmit --strict --checkJs --allowJs --module es2022 --moduleDetection force --target es2023 --lib es2024,dom,dom.iterable $(git ls-files 'host/*.js')
    tsc --noEmit --strict --checkJs --allowJs --module nodenext --typeRoots tests/node_modules/@types --types node packaging/launcher.cjs
    eslint --config tests/eslint.config.js $(git ls-files 'host/*.js' '*.cjs' 'examples/*.js' 'examples/*.ts')
    "$MCP_BRIDGE_PYTHON" -m ruff format --check --no-cache
    "$MCP_BRIDGE_PYTHON" -m ruff check --no-cache
    "$MCP_BRIDGE_PYTHON" -m mypy --cache-dir {{ quote(cache / "mypy") }} $(git ls-files '*.py')
    actionlint
    shellcheck x .ci/run $(git ls-files '*.sh')

# Check that no sibling Rust modules depend on each other in a circle
layers:
    node tests/lint/layers.ts $(git ls-files '*Cargo.toml')

# Check that every relative link in the README and the docs leads somewhere
links:
    node tests/lint/links.ts $(git ls-files '*.md')

# Format the Rust and Python sources
fmt:
    cargo fmt --all
    for crate in benches fuzz {{ wasm_crates }}; do cargo fmt --manifest-path $crate/Cargo.toml; done
    "$MCP_BRIDGE_PYTHON" -m ruff format --no-cache

# Measure the release binary beside other bridges
bench *args: build wasm
    benches/install-rivals.sh "$MCP_BRIDGE_RIVALS"
    cargo run --release {{ benches }} -- "$@"

# Measure the core's `step` alone, under wasmtime
bench-step:
    cargo bench {{ host }} --bench step

# Keep the release binary under load, for a profiler: `profile serve`, or `profile --help`
profile *args: build
    cargo run --release {{ benches }} -- profile "$@"

# Make calls from many clients among random faults
soak calls="1000000": build
    cd tests && SOAK_CALLS=$1 node --test-reporter=spec soak/faults.test.ts

# Fuzz one target of fuzz/, starting from its seeds
fuzz name seconds="600":
    mkdir -p "fuzz/corpus/$1"
    cargo fuzz run --sanitizer none --debug-assertions --target-dir {{ fuzz_target }} "$1" \
        "fuzz/corpus/$1" $(ls -d "fuzz/seeds/$1" 2>/dev/null) -- \
        -dict=fuzz/words.dict -max_total_time="$2" -timeout=10 -len_control=0

# On x86-64 Linux: build for both processors, run both on glibc 2.17, and pack them in the target folder's dist
dist: build aarch64
    tests/install/on-old-glibc.sh x86_64 "$MCP_BRIDGE_BIN" {{ quote(cache / "sysroots") }}
    tests/install/on-old-glibc.sh aarch64 {{ arm_binary }} {{ quote(cache / "sysroots") }}
    rm -rf {{ quote(target / "dist") }}
    "$MCP_BRIDGE_PYTHON" -B packaging/pack.py {{ quote(target / "dist") }} \
        "x86_64-unknown-linux-gnu=$MCP_BRIDGE_BIN" {{ arm }}={{ arm_binary }}

[private]
aarch64:
    toolchain/build-std.sh {{ arm }} 3
    ZIG_TARGET=aarch64-{{ glibc }} CC_aarch64_unknown_linux_gnu={{ zig_cc }} AR_aarch64_unknown_linux_gnu='zig ar' \
        cargo rustc {{ release }} --target {{ arm }} --features precompile-aarch64 -- {{ linker }}

# Build for Windows, and test under Wine
windows:
    toolchain/build-std.sh {{ windows }} 1
    {{ unoptimized }} cargo build --target {{ windows }} {{ host }}
    MCP_BRIDGE_BIN={{ quote(target / windows / "debug/mcp-bridge-host.exe") }} {{ unoptimized }} \
        tests/windows/with-wine.sh cargo test --target {{ windows }} {{ others }} \
        --test trees --test splitting_commands --test serving -- {{ beyond_wine }}

# Check the types and lints for Windows; nothing is linked
lint-windows:
    toolchain/build-std.sh {{ windows }} 1
    cargo clippy --target {{ windows }} {{ others }} --test trees --test serving -- {{ windows_lints }}
    ZIG_TARGET=x86_64-windows-gnu CC_x86_64_pc_windows_gnu={{ zig_cc }} AR_x86_64_pc_windows_gnu='zig ar' \
        cargo clippy {{ host }} --target {{ windows }} -- {{ windows_lints }}

# The same for macOS
macos:
    cargo clippy --package mcp-bridge-process --all-targets --target aarch64-apple-darwin -- -D warnings
    ZIG_TARGET=aarch64-macos CC_aarch64_apple_darwin={{ zig_cc }} AR_aarch64_apple_darwin='zig ar' \
        cargo clippy {{ host }} --target aarch64-apple-darwin -- -D warnings
