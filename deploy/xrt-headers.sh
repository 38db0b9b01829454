#!/usr/bin/env bash
# Unpacks XRT's private headers, which the simulator needs and libxrt-dev leaves out, from Debian's
# source package. It needs no root and leaves the machine's apt configuration alone.
#
# usage: xrt-headers.sh [DIR]    DIR defaults to the folder in which CMake looks
set -euo pipefail

destination=${1:-${AVOCET_CACHE:-$HOME/.cache/avocet}/xrt-headers}

# The headers describe virtual tables, so they must be those of the installed library.
version=$(dpkg-query --show --showformat '${source:Version}\n' libxrt-dev 2>/dev/null | head -n 1) || true
if [[ -z $version ]]; then
  echo "error: libxrt-dev is not installed" >&2
  echo "hint: run deploy/install-deps.sh" >&2
  exit 1
fi
if [[ $(cat "$destination/package-version" 2>/dev/null) == "$version" ]]; then
  exit 0
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$(dirname "$0")/debian-tarball.sh" "xrt=$version" "$work" \
  '*/src/runtime_src/core/common/*.h' '*/src/runtime_src/core/include/*.h'
mkdir -p "$destination"
cp -r "$work"/*/src/runtime_src/core "$destination/"
echo "$version" >"$destination/package-version"
echo "XRT $version: private headers are in $destination"
