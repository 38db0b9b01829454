#!/usr/bin/env bash
# Installs the peers, builds Avocet, and prints the tables of docs/performance.md. Run it on an idle machine.
#
#   bench/run.sh                                                all of them
#   bench/run.sh cpu|scaling|cortex_a53|fpga|general [ARGS...]  one script of bench/, with its own arguments
#
# The peers take 7 GB under $AVOCET_CACHE, most of it PyTorch's, which exports models.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${AVOCET_CACHE:-$HOME/.cache/avocet}

# Makes the environment $cache/NAME with a Python, and installs the requirements in it once.
environment() {
  local folder=$cache/$1 python=$2 list=$3
  cmp -s "$list" "$folder/installed.txt" && return
  "$python" -m venv "$folder"
  "$folder/bin/pip" install --quiet --requirement "$list"
  cp "$list" "$folder/installed.txt"
}

{
  deploy/install-deps.sh test arm64 bench
  environment bench /usr/bin/python3 bench/requirements.txt
  # Paddle Lite has no wheel for a later Python. Without this one, the tables say that it was not timed.
  if python3.10 -c '' 2>/dev/null; then environment bench-paddle-lite python3.10 bench/requirements-paddle-lite.txt; fi
  cmake --preset release -DAVOCET_SIMULATED_PROFILES='tiny;fz3;fz5;fz9;kv260-video' >/dev/null
  cmake --build --preset release
} >&2

if (($#)); then exec "$cache/bench/bin/python" "bench/$1.py" "${@:2}"; fi
for script in cpu scaling cortex_a53 fpga general; do
  "$cache/bench/bin/python" "bench/$script.py"
  echo
done
