name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: golang:1.26-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" # the container's user does not own it
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      CGO_ENABLED: "0"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - name: Install clang and lld # the Windows image has them
        if: runner.os == 'macOS'
        run: |
          brew install llvm lld
          printf '%s/bin\n' "$(brew --prefix llvm)" "$(brew --prefix lld)" >>"$GITHUB_PATH"
      # This fails without a compiler, where the tests would skip.
      - run: go run ./examples/quickstart
      # With CI=true, a test would fail for want of a tool that only .ci/run installs.
      - run: CI=false go test -short ./...
