name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's chromium.
    container: python:3.11-bookworm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          # One test installs the package from this clone, which must be whole for that.
          fetch-depth: 0
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
