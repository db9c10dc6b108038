name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian, where scripts/test can install its servers. The pinned compile errors and the
    # snapshot of the interface are those of this toolchain.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build each earlier release from its commit.
          fetch-depth: 0
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-latest
    container: rust:1.88-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: cargo check --all-features -p cache-core -p cache-redis
      # actix-web turns on a feature of tokio whose dependencies need a later Rust.
      - run: cargo check --features axum -p cache-web
