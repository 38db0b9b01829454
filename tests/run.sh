#!/usr/bin/env bash
# Installs what the tests need, builds, and runs them.
#
#   tests/run.sh [release] [e2e] [sanitizers] [arm64]     (default: all four)
#
#   release     the unit tests, with the RTL in Verilator
#   e2e         the programs as a user drives them, against the source frameworks and real clients
#   sanitizers  the unit tests under AddressSanitizer and UBSan
#   arm64       the inference path's unit tests, cross-built, on an emulated Cortex-A53
set -euo pipefail
cd "$(dirname "$0")/.."
python=${AVOCET_CACHE:-$HOME/.cache/avocet}/venv/bin/python
jobs=$(nproc)

build() {
  cmake --preset "$1" >/dev/null
  cmake --build --preset "$1" --parallel "$jobs"
}

suites=("$@")
(($#)) || suites=(release e2e sanitizers arm64)
deploy/install-deps.sh test
for suite in "${suites[@]}"; do
  echo "== $suite, at $SECONDS s"
  case $suite in
    release | sanitizers | arm64)
      [[ $suite != arm64 ]] || deploy/install-deps.sh arm64
      build "$suite"
      ctest --preset "$suite" --parallel "$jobs" ;;
    e2e)
      build release
      "$python" -m pytest -q -rs --durations=10 ;;
    *)
      echo "error: there is no suite '$suite'; use release, e2e, sanitizers or arm64" >&2
      exit 2 ;;
  esac
done
