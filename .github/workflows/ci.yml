name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        # The upgrade test builds an earlier commit.
        with:
          fetch-depth: 0
      # The compiler's messages are in snapshots, so its version is pinned.
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - run: rustup default 1.95
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
