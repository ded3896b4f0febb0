# Builds the binaries and their packages, and keeps them as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  binary:
    strategy:
      matrix:
        include:
          # A binary needs the glibc that it was built with, so these are the oldest images.
          - { target: linux-x64, runner: ubuntu-22.04 }
          - { target: linux-arm64, runner: ubuntu-22.04-arm }
          - { target: darwin-x64, runner: macos-15-intel }
          - { target: darwin-arm64, runner: macos-15 }
          - { target: win32-x64, runner: windows-2025, ending: .exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      # Windows would otherwise need NASM to build the cryptography.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --locked --profile dist --bin docent
      - run: target/dist/docent --version
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.target }}
          path: target/dist/docent${{ matrix.ending }}
          if-no-files-found: error

  packages:
    needs: binary
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v6
        with:
          path: binaries
      - name: Wrap each binary
        run: |
          binaries=()
          for file in binaries/*/docent*; do
            binaries+=("$(basename "$(dirname "$file")")=$file")
          done
          python3 packaging/build.py --repository "$GITHUB_REPOSITORY" "${binaries[@]}"
      - uses: actions/upload-artifact@v5
        with:
          name: packages
          path: target/packages
