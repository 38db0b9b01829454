#!/usr/bin/env bash
# Unpacks Debian's arm64 libraries into a sysroot for cmake/arm64.cmake. They cannot simply be
# installed, because OpenCV's development packages for two architectures conflict.
#
# usage: arm64-sysroot.sh [--full]
#   --full    also what the converter, the daemon and the command need (-DAVOCET_INFERENCE_ONLY=OFF)
set -euo pipefail

packages=(
  libc6-dev libstdc++-12-dev libboost1.81-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libtomlplusplus-dev
  libxxhash-dev libzip-dev libcpuinfo-dev libhwy-dev libjpeg62-turbo-dev libopencv-core-dev libopencv-imgproc-dev
  libexif-dev libgtest-dev libgmock-dev libxrt-dev uuid-dev
)
case "$*" in
  "") ;;
  --full)
    packages+=(
      libopencv-imgcodecs-dev libopencv-videoio-dev libgrpc++-dev libprotobuf-dev libcli11-dev libyaml-cpp-dev
      libcurl4-openssl-dev libsystemd-dev
    )
    ;;
  *)
    echo "usage: arm64-sysroot.sh [--full]" >&2
    exit 2
    ;;
esac

sysroot=${AVOCET_CACHE:-$HOME/.cache/avocet}/sysroot-arm64
wanted=$(printf '%s\n' "${packages[@]}" | sort)
if [[ -f $sysroot/packages && -z $(comm -23 - "$sysroot/packages" <<<"$wanted") ]]; then
  exit 0
fi

# The sysroot appears whole or not at all.
mkdir -p "$(dirname "$sysroot")"
work=$(mktemp -d "$sysroot.XXXXXX")
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
"$(dirname "$0")/debian-sources.sh" deb >"$work/sources.list"

# Extraction runs no package scripts, so it needs no privileges. Options for fetching (a proxy, say) carry over.
mode=chrootless
[[ $EUID -ne 0 ]] || mode=root
apt-config dump Acquire | grep -E '^Acquire::(https?::|Check-)' >"$work/apt.conf" || true
mmdebstrap --quiet --variant=extract --mode=$mode --architectures=arm64 --skip=check/qemu \
  --aptopt="$work/apt.conf" --include="${packages[*]}" bookworm "$work/root" "$work/sources.list"

# QEMU prefers any path that exists in the sysroot to the host's.
rm -rf "${work:?}"/root/{dev,etc,tmp,var}
# Absolute links would lead out of the sysroot, to the host's libraries.
find "$work/root/usr" "$work/root/lib" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
  ln --symbolic --force --no-dereference --relative "$work/root$(readlink "$link")" "$link"
done
# These are update-alternatives links, which only a package's script would have made.
libraries=$work/root/usr/lib/aarch64-linux-gnu
for library in blas lapack; do
  ln --symbolic --force "$library/lib$library.so.3" "$libraries/lib$library.so.3"
done

echo "$wanted" >"$work/root/packages"
[[ ! -e $sysroot ]] || mv "$sysroot" "$work/replaced"
mv "$work/root" "$sysroot"
echo "The arm64 sysroot is in $sysroot"
