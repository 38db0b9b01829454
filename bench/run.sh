#!/usr/bin/env bash
# Installs the peers, builds Avocet, and prints the tables of docs/performance.md. Run it on an idle machine.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${AVOCET_CACHE:-$HOME/.cache/avocet}/venv/bin/python

deploy/install-deps.sh test
cmake --preset release >/dev/null
cmake --build --preset release >&2
"$python" bench/cpu.py
echo
"$python" bench/fpga.py
