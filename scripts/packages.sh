# Shared by the test scripts.

# Installs Debian's packages of these names.
install() {
  if ! command -v apt-get >/dev/null; then
    echo "install this system's equivalent of Debian's $*, then run this again" >&2
    exit 1
  fi
  local root=()
  [ "$(id -u)" = 0 ] || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

# Installs lavapipe unless the `gradwell` that was just built finds an adapter.
require_adapter() {
  local gradwell=${CARGO_TARGET_DIR:-target}/debug/gradwell
  has_adapter() { "$gradwell" devices --json | grep -qE '"backend":"(vulkan|metal|dx12)"'; }
  has_adapter || install mesa-vulkan-drivers libvulkan1
  "$gradwell" devices
  has_adapter || { echo "there is no wgpu adapter to test on" >&2; exit 1; }
}

# With no desktop, Mesa's device-select layer only prints errors.
[ -n "${XDG_RUNTIME_DIR:-}" ] || export NODEVICE_SELECT=1
