#!/usr/bin/env bash
# Installs what Avocet needs on Debian 12. It asks for root only if a package is missing.
#
#   deploy/install-deps.sh [build] [models] [test] [lint] [arm64] [bench]     (default: build)
#
#   build   compilers and libraries for avocet, avocetd and the simulator
#   models  Python packages for deploy/zoo.py
#   test    all that the tests need: the two above, and the frameworks and servers that they compare with
#   lint    formatters and linters
#   arm64   cross compiler, qemu and a sysroot
#   bench   the tools that bench/run.sh measures with
#
# Python packages go into $AVOCET_CACHE/venv. The default cache is ~/.cache/avocet.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${AVOCET_CACHE:-$HOME/.cache/avocet}

packages=()
requirements=()
simulator=false
sysroot=false

want() {
  case $1 in
    build)
      packages+=(ca-certificates ccache cmake curl g++ make ninja-build pkg-config python3 verilator xz-utils
        libboost1.81-dev libcli11-dev libexif-dev libfmt-dev libgrpc++-dev libhwy-dev libjpeg62-turbo-dev
        libavcodec-dev libavformat-dev libswscale-dev
        libopencv-core-dev libopencv-imgcodecs-dev libopencv-imgproc-dev libopencv-videoio-dev
        libprotobuf-dev libspdlog-dev libsystemd-dev libtomlplusplus-dev libxrt-dev libxxhash-dev libzip-dev
        flatbuffers-compiler libflatbuffers-dev libyaml-cpp-dev
        nlohmann-json3-dev protobuf-compiler protobuf-compiler-grpc uuid-dev)
      simulator=true ;;
    models)
      packages+=(ca-certificates python3-venv)
      requirements+=(models) ;;
    test)
      want build
      want models
      packages+=(gir1.2-gst-rtsp-server-1.0 gstreamer1.0-plugins-good libgmock-dev libgtest-dev libpython3.11
        python3-gi systemd)
      requirements+=(test) ;;
    lint)
      packages+=(clang-format-19 clang-tidy-22 git python3-venv shellcheck verilator)
      requirements+=(lint) ;;
    arm64)
      packages+=(g++-aarch64-linux-gnu mmdebstrap qemu-user)
      sysroot=true ;;
    bench)
      packages+=(llvm python3-torchvision time) ;;
    *)
      echo "error: there is no group '$1'; use build, models, test, lint, arm64 or bench" >&2
      exit 2 ;;
  esac
}
for group in "${@:-build}"; do want "$group"; done

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  # A broken third-party source fails the update without keeping Debian's own packages from installing.
  "${as_root[@]}" apt-get update -qq || echo "warning: some package lists could not be updated" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

for name in "${requirements[@]}"; do
  list=$here/requirements/$name.txt
  installed=$cache/venv/$name.txt
  cmp -s "$list" "$installed" && continue
  [[ -x $cache/venv/bin/pip ]] || /usr/bin/python3 -m venv "$cache/venv"
  echo "Installing the Python packages of deploy/requirements/$name.txt"
  "$cache/venv/bin/pip" install --quiet --requirement "$list"
  cp "$list" "$installed"
done

if $simulator; then "$here/xrt-headers.sh" || echo "warning: without XRT's headers there is no --device sim:PROFILE" >&2; fi
if $sysroot; then "$here/arm64-sysroot.sh"; fi
