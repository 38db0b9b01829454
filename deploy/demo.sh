#!/usr/bin/env bash
# From a fresh Debian 12 to live results: installs, builds, converts a model and serves it on a camera.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$here")
cache=${AVOCET_CACHE:-$HOME/.cache/avocet}

usage() {
  cat <<'END'
usage: deploy/demo.sh [--model MODEL] [--source SOURCE] [--seconds N] [--port N] [--no-calibrate] [-- CONVERT FLAGS...]

  --model MODEL    an .avm file, or a model for 'avocet convert', whose flags follow --
                   (default: the ImageNet classifier timm/resnet18.a1_in1k)
  --source SOURCE  a V4L2 device, an RTSP URL or a video file (default: a webcam, or else sample footage)
  --seconds N      stop after this long (default: at Ctrl-C, or after 15 seconds if there is no terminal)
  --port N         the daemon's, on loopback (default: 8001, or any free one if that is taken)
  --no-calibrate   convert the model as it is, and not to INT8

Downloads are kept in $AVOCET_CACHE (~/.cache/avocet). If $AVOCET_BUILD names a finished build, it is used.
END
}

fail() {
  echo "error: $1" >&2
  exit "${2:-1}"
}

step() { printf '\n== %s\n' "$*" >&2; }

model=
source=
seconds=
port=
calibrate=true
while (($#)); do
  case $1 in
    --model | --source | --seconds | --port)
      [[ -n ${2:-} ]] || fail "$1 needs a value" 2
      printf -v "${1#--}" %s "$2"
      shift ;;
    --no-calibrate) calibrate=false ;;
    -h | --help) usage && exit ;;
    --) shift && break ;;
    *) usage >&2 && fail "unknown argument '$1'" 2 ;;
  esac
  shift
done
convert_flags=("$@")

[[ -z $seconds || $seconds =~ ^[1-9][0-9]{0,6}$ ]] || fail "--seconds must be a whole number above 0" 2
[[ -n $seconds || (-t 0 && -t 1) ]] || seconds=15
[[ -z $model || -e $model ]] || fail "there is no model $model"
[[ -z $source || $source == *://* || -e $source ]] || fail "there is no camera or video $source"
[[ $model != *.avm || $# == 0 ]] || fail "an .avm file is already converted, so it takes no flags after --" 2
for flag in "$@"; do
  [[ $flag != --calibrate && $flag != --calibrate=* ]] || calibrate=false
done

work=$(mktemp -d)
daemon=
watcher=
finish() {
  trap '' INT TERM
  for process in $watcher $daemon; do
    kill "$process" 2>/dev/null || true
    wait "$process" 2>/dev/null || true
  done
  rm -rf "$work"
}
trap finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

install_and_build() {
  local groups=()
  [[ -n ${AVOCET_BUILD:-} ]] || groups+=(build)
  [[ -n $model ]] || groups+=(models)
  if ((${#groups[@]})); then
    step "Installing what is missing"
    "$here/install-deps.sh" "${groups[@]}"
  fi
  bin=${AVOCET_BUILD:-$root/build-demo}/bin
  [[ -z ${AVOCET_BUILD:-} ]] || return 0

  step "Building; the first time takes some minutes"
  cmake -S "$root" --preset release -B "$root/build-demo" -DAVOCET_TESTS=OFF -DAVOCET_SIMULATOR=OFF >/dev/null
  # A compiler can take 1 GiB, and a board has few of them.
  local jobs
  jobs=$(awk -v cores="$(nproc)" '/^MemTotal/ { n = int($2 / 1000000); print (n < 1 ? 1 : n < cores ? n : cores) }' \
    /proc/meminfo)
  cmake --build "$root/build-demo" --parallel "$jobs" --target avocet avocetd
}

# Sets `footage` to a clip of pedestrians from Debian's opencv-doc, without installing its other 300 MB.
get_footage() {
  local inside=usr/share/doc/opencv-doc/examples/data/vtest.avi
  for footage in "/$inside" "$cache/footage/vtest.avi"; do
    [[ ! -f $footage ]] || return 0
  done
  step "Getting sample footage from Debian's opencv-doc"
  (cd "$work" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" opencv-doc) ||
    fail "cannot download opencv-doc; run 'apt-get update', or name a video with --source"
  mkdir -p "$cache/footage"
  dpkg-deb --fsys-tarfile "$work"/opencv-doc_*.deb | tar --extract --to-stdout "./$inside" >"$footage.part"
  mv "$footage.part" "$footage"
  rm "$work"/opencv-doc_*.deb
}

get_default_model() {
  step "Getting timm/resnet18.a1_in1k from Hugging Face"
  model=$work/resnet18.onnx
  "$cache/venv/bin/python" "$here/zoo.py" resnet18 "$model"
  "$cache/venv/bin/python" -B "$here/imagenet_labels.py" "$work/labels.txt"
  # The preprocessing of the model's own configuration, on the scale of 0 to 255.
  cat >"$work/recipe.toml" <<'END'
task = "classify"
[preprocessing]
color = "rgb"
mean = [123.675, 116.28, 103.53]
std = [58.395, 57.12, 57.375]
resize = "center-crop"
crop_fraction = 0.95
END
  convert_flags+=(--recipe "$work/recipe.toml" --labels "$work/labels.txt")
}

prepare_model() {
  mkdir "$work/models"
  if [[ $model == *.avm ]]; then
    cp -- "$model" "$work/models/demo.avm"
    return
  fi
  [[ -n $model ]] || get_default_model
  if $calibrate; then
    footage=$source
    [[ -f $footage ]] || get_footage
    convert_flags+=(--calibrate "$footage")
  fi
  step "Converting the model"
  "$bin/avocet" convert "$model" -o "$work/models/demo.avm" "${convert_flags[@]}"
}

# Sets `server`, or fails. In a session of its own the daemon is spared Ctrl-C, so that it stops after its client.
start_daemon() {
  : >"$work/log"
  setpriv --pdeathsig TERM setsid "$bin/avocetd" --models "$work/models" --media "$media" --grpc "127.0.0.1:$1" \
    >>"$work/log" 2>&1 &
  daemon=$!
  while kill -0 "$daemon" 2>/dev/null; do
    server=$(sed -n 's/.*listening for gRPC on //p' "$work/log")
    [[ -z $server ]] || return 0
    sleep 0.1
  done
  daemon=
  return 1
}

add_camera() { "$bin/avocet" camera add demo "$1" --model demo --server "$server"; }

add_webcam() {
  for device in /dev/video[0-9]*; do
    if [[ -c $device ]] && add_camera "$device"; then return 0; fi
  done
  return 1
}

install_and_build
[[ -n $model ]] || note="ResNet-18 names the whole picture with ImageNet's classes, which do not include people."
prepare_model

video=$source
if [[ -z $source ]]; then
  get_footage
  video=$footage
fi
media=$work/models
if [[ -f $video ]]; then
  video=$(realpath -- "$video")
  media=$(dirname "$video")
fi

step "Starting the daemon"
start_daemon "${port:-8001}" || { [[ -z $port ]] && start_daemon 0; } || fail "the daemon did not start: $(<"$work/log")"
if [[ -n $source ]] || ! add_webcam; then
  [[ -n $source ]] || echo "There is no usable webcam, so this is sample footage." >&2
  add_camera "$video"
fi

step "Live results${seconds:+ for $seconds seconds}; Ctrl-C stops"
[[ -z ${note:-} ]] || echo "$note To see boxes, give a detector with --model." >&2
echo "In another terminal, try: $bin/avocet infer demo PHOTO.jpg --server $server" >&2
trap 'exit 0' INT TERM
"$bin/avocet" camera watch demo --server "$server" ${seconds:+--seconds "$seconds"} &
watcher=$!
wait "$watcher"
watcher=

step "The daemon's status"
"$bin/avocet" status --server "$server"
