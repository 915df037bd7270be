name: tests
on: [push, pull_request]
permissions:
  contents: read
jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
        with:
          activate-environment: true
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: uv pip install --compile-bytecode -c constraints.txt -e ".[encryption,otlp]" --group dev
      - run: npm install --no-audit --no-fund --no-package-lock
        working-directory: clients/node
      - run: pytest -n auto --dist worksteal -m "not slow"
        env:
          # The tests read their own files with the default encoding.
          PYTHONUTF8: "1"
