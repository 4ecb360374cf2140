#!/bin/sh
# Installs seven real clients and one real server from npm, then runs the tests that use them.
# Needs Node 22 or later. They go into $TOOLSEARCH_CLIENTS, by default .tools/clients (2.2 GB).
# uv and pipx go there too, from PyPI.
set -eu
cd "$(dirname "$0")/../.."
export TOOLSEARCH_CLIENTS="${TOOLSEARCH_CLIENTS:-$PWD/.tools/clients}"
mkdir -p "$TOOLSEARCH_CLIENTS"
npm install --prefix "$TOOLSEARCH_CLIENTS" --ignore-scripts --save-exact --no-audit --no-fund \
    --loglevel=error \
    @anthropic-ai/claude-code@2.1.358 \
    @openai/codex@0.177.3 \
    @google/gemini-cli@0.72.0 \
    opencode-ai@1.19.5 \
    @github/copilot@1.0.102 \
    @qwen-code/qwen-code@0.24.4 \
    cline@3.0.76 \
    @modelcontextprotocol/server-memory@2026.8.31
"${PYTHON:-python3}" -m venv "$TOOLSEARCH_CLIENTS/installers"
"$TOOLSEARCH_CLIENTS/installers/bin/pip" install --quiet uv==0.14.0 pipx==1.21.8
exec "${PYTHON:-python3}" -m pytest -m clients tests/install "$@"
