# Builds, tests and packs the binaries for every platform. Only a pushed tag, such as v0.1.0, publishes them.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  # The version that ./x installs.
  RUSTUP_TOOLCHAIN: 1.96.0

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        # The tests build the released core from the history.
        with: { fetch-depth: 0, persist-credentials: false }
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow user namespaces, for the sandbox and the emulator
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --target wasm32-unknown-unknown,aarch64-unknown-linux-gnu
      - run: ./x test-release
      - run: ./x dist
      - uses: actions/upload-artifact@v7
        with: { name: binary-x86_64-unknown-linux-gnu, path: target/release/mcp-bridge-host }
      - uses: actions/upload-artifact@v7
        with: { name: binary-aarch64-unknown-linux-gnu, path: target/aarch64-unknown-linux-gnu/release/mcp-bridge-host }

  arm:
    name: linux on a real aarch64 processor
    needs: linux
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-node@v6
        with: { node-version: 22 }
      - uses: actions/download-artifact@v8
        with: { name: binary-aarch64-unknown-linux-gnu, path: target/release }
      - run: chmod +x target/release/mcp-bridge-host
      - run: npm --prefix tests ci --ignore-scripts
      - run: node --test tests/install/both-verbs.test.ts

  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, extension: .exe }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    env:
      CARGO_BUILD_TARGET: ${{ matrix.target }}
      MCP_BRIDGE_BIN: ${{ github.workspace }}/target/${{ matrix.target }}/release/mcp-bridge-host${{ matrix.extension }}
      # The wheels' tags promise this version.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      # So that it needs no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -Ctarget-feature=+crt-static
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-node@v6
        with: { node-version: 22 }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --target wasm32-unknown-unknown
      - run: cargo build --locked --release --package mcp-bridge-host
      - run: cargo test --locked --package mcp-bridge-guest
      - run: cargo test --locked --package mcp-bridge-process
      - if: runner.os == 'Windows'
        run: cargo test --locked --package mcp-bridge-windows-tests --test serving
      - run: npm --prefix tests ci --ignore-scripts
      - run: node --test tests/install/both-verbs.test.ts
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.target }}
          path: ${{ env.MCP_BRIDGE_BIN }}

  pack:
    needs: [linux, arm, others]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v8
        with: { pattern: binary-*, path: binaries }
      - name: Make the archives, the npm packages and the wheels
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          python3 -m venv venv
          venv/bin/pip install "$(grep '^wheel==' tests/interop/requirements.txt)"
          chmod +x binaries/*/*
          pairs=()
          for file in binaries/*/*; do
            folder=$(dirname "$file")
            pairs+=("${folder#binaries/binary-}=$file")
          done
          venv/bin/python packaging/pack.py dist "${pairs[@]}"
      - name: Make the image, and run it
        run: |
          buildah build --platform linux/amd64,linux/arm64 --manifest mcp-bridge --file packaging/Containerfile dist/image
          podman run --rm mcp-bridge --version
          buildah manifest push --all mcp-bridge oci-archive:image.tar
          rm -r dist/image
      - uses: actions/upload-artifact@v7
        with: { name: packages, path: dist }
      - uses: actions/upload-artifact@v7
        with: { name: image, path: image.tar }

  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: pack
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    permissions: { contents: write, id-token: write, packages: write }
    env:
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v8
        with: { name: packages, path: dist }
      - uses: actions/download-artifact@v8
        with: { name: image }
      - name: Check that the tag is the version
        run: test -e "dist/mcp-bridge-host-${TAG#v}.tgz"
      - uses: actions/setup-node@v6
        with: { node-version: 24 }
      - name: Publish to npm, with the binaries before the package that needs them
        run: |
          for package in ./dist/mcp-bridge-host-[a-z]*.tgz "./dist/mcp-bridge-host-${TAG#v}.tgz"; do
            id=$(tar -xzOf "$package" package/package.json | jq -r '.name + "@" + .version')
            [ -n "$(npm view "$id" version 2>/dev/null)" ] || npm publish "$package"
          done
      - run: mkdir wheels && cp dist/*.whl wheels
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: { packages-dir: wheels, skip-existing: true }
      - name: Publish the image and the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy --all oci-archive:image.tar "docker://ghcr.io/${GITHUB_REPOSITORY,,}:${TAG#v}"
          gh release create "$TAG" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
