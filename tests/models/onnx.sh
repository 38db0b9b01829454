#!/usr/bin/env bash
# Checks whole ONNX models from Ultralytics and Hugging Face against ONNX Runtime. Arguments go to pytest.
#
# It needs PyTorch and about 1 GB of models, so it has its own Python environment and is no part of CI.
set -euo pipefail
cd "$(dirname "$0")/../.."
venv=${AVOCET_CACHE:-$HOME/.cache/avocet}/onnx-models-venv

deploy/install-deps.sh build models
[[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --requirement tests/models/requirements.txt
cmake --preset release >/dev/null
cmake --build --preset release --target avocet avocet_media
"$venv/bin/python" tests/models/export_onnx.py
"$venv/bin/python" -m pytest -q tests/models/test_onnx_models.py "$@"
