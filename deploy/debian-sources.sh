#!/usr/bin/env bash
# Prints this machine's own Debian archives as apt source lines of one type, so that other scripts
# use the same mirror without changing apt's configuration.
#
# usage: debian-sources.sh deb|deb-src
set -euo pipefail

type=${1:?usage: debian-sources.sh deb|deb-src}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

list() {
  apt-get indextargets --format "$type [signed-by=$keyring] \$(REPO_URI) \$(RELEASE) main" \
    "Created-By: Packages" "Component: main" "$@" | sort -u
}

sources=$(list "Origin: Debian")
if [[ -z $sources ]]; then
  echo "error: apt knows no Debian archive on this machine" >&2
  echo "hint: run 'apt-get update', then try again" >&2
  exit 1
fi
echo "$sources"
