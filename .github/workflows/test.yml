name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        postgres: [15, 16, 17, 18]
    runs-on: ubuntu-latest
    # This image has the PostgreSQL project's package repository set up.
    container: postgres:${{ matrix.postgres }}-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes make
      - run: make test COPT=-Werror
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.postgres }}
          path: tmp_check

  lint:
    runs-on: ubuntu-latest
    # Debian 12 fixes the version of clang-format, and so the layout.
    container: postgres:15-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install --yes make pipx
      - run: PIPX_BIN_DIR=/usr/local/bin pipx install ruff
      - run: make lint
