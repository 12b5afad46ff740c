name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: python run.py test
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: .ci/newest install "$RUNNER_TEMP/newest"
      - run: .ci/newest test "$RUNNER_TEMP/newest"
