#!/usr/bin/env bash
# Unpacks some files of a Debian source package. It needs no root and leaves the machine's apt configuration alone.
#
# usage: debian-tarball.sh PACKAGE[=VERSION] DIR PATTERN...
set -euo pipefail

package=${1:?usage: debian-tarball.sh PACKAGE[=VERSION] DIR PATTERN...}
destination=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work/lists/partial" "$work/cache" "$work/parts" "$destination"
"$(dirname "$0")/debian-sources.sh" deb-src >"$work/sources.list"
apt=(apt-get -qq
  -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
(cd "$work" && "${apt[@]}" source --tar-only --download-only "$package" >/dev/null)
tar -xf "$work"/*.orig.tar.* -C "$destination" --wildcards "$@"
