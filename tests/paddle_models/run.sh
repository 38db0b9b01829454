#!/usr/bin/env bash
# Checks whole models against Paddle 2 and Paddle 3, which takes some minutes. It needs a release build and ../shared.
#
#   tests/paddle_models/run.sh [PYTEST OPTIONS]    export the models once, and compare them
#   tests/paddle_models/run.sh packs               write the packs of Paddle's Python calls again
#
# Paddle 2 is that of the other tests. Paddle 3, PaddleDetection and the exports go into $AVOCET_CACHE/paddle-models.
set -euo pipefail
cd "$(dirname "$0")/../.."
cache=${AVOCET_CACHE:-$HOME/.cache/avocet}
folder=$cache/paddle-models
declare -A python=([2]=$cache/venv/bin/python [3]=$folder/venv/bin/python)

[[ -x ${python[2]} ]] || deploy/install-deps.sh test
if ! cat tests/paddle_models/*.txt | cmp -s - "$folder/installed"; then
  rm -rf "$folder"
  "${python[2]}" -m venv "$folder/venv"
  "${python[3]}" -m pip install --quiet --no-compile --requirement tests/paddle_models/paddle3.txt
  "${python[3]}" -m pip install --quiet --no-compile --no-deps --target "$folder/packages" \
    --requirement tests/paddle_models/detection.txt
  cat tests/paddle_models/*.txt >"$folder/installed"
fi

export OMP_NUM_THREADS=1 PYTHONPATH=tests/e2e:$folder/packages
status=0
for version in 2 3; do
  echo "== Paddle $version"
  if [[ ${1:-} == packs ]]; then
    "${python[$version]}" tests/conformance/generate_paddle_calls.py || status=1
  else
    AVOCET_EXPORTS=$folder/exports$version "${python[$version]}" -m pytest -p conftest tests/paddle_models "$@" || status=1
  fi
done
exit $status
