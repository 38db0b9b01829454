#!/usr/bin/env bash
# Checks the fit and clock rules of every board's profile, or of those named. The arguments are check.py's.
#
# Debian's Yosys is too old to read the RTL, so conda-forge's is installed into $AVOCET_CACHE, which needs micromamba.
set -euo pipefail
cache=${AVOCET_CACHE:-$HOME/.cache/avocet}
version=0.69
yosys=$cache/yosys-$version/bin/yosys

if [[ ! -x $yosys ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "error: installing Yosys $version needs micromamba; install that, or give check.py your own Yosys" >&2
    exit 1
  fi
  echo "Installing Yosys $version"
  micromamba create --quiet --yes --prefix "$cache/yosys-$version" --channel conda-forge "yosys=$version"
fi
exec python3 "$(dirname "$0")/check.py" --yosys "$yosys" --cache "$cache/synth" "$@"
