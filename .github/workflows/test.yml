# Runs the README's test command on each system.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    env:
      HF_HUB_DISABLE_TELEMETRY: "1"
    steps:
      - name: Keep the line ends that the tests compare
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Run the README's test command
        run: |
          command=$(grep -m1 'bin/pytest' README.md)
          if [ "$RUNNER_OS" = Windows ]; then
            command=$(echo "$command" | sed 's|\.venv/bin/|.venv/Scripts/|g; s|python3|python|')
          fi
          echo "$command"
          bash -c "$command"
