# Shared by the test scripts.

# Every feature but mpi, which has scripts/test-mpi. All scripts share one build of them.
FEATURES=(--features wgpu-30,sprs)
# Where drivers and tools that are not installed on the system are kept.
TOOLS=$(realpath -m "${CARGO_TARGET_DIR:-target}/tools")

# The tests count dispatches, which a row that a sweep has kept would change.
export GRADWELL_CACHE=$TOOLS/no-cache
# A debug build would load any validation layer that it finds. scripts/test-drivers chooses one itself.
export WGPU_VALIDATION=0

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

# Has Vulkan take Mesa's AMD driver on a shim of this chip, which compiles kernels and runs none.
use_amd_compiler() {
  local folder=$TOOLS/amd
  if [ ! -d "$folder/usr" ]; then
    mkdir -p "$folder/lists/partial"
    local mirror
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: bookworm' | head -1)
    echo "deb $mirror bookworm-backports main" >"$folder/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=- \
      -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    (cd "$folder" && "${apt[@]}" download {mesa-vulkan-drivers,mesa-drm-shim,libdrm-amdgpu1,libdrm2}/bookworm-backports)
    for package in "$folder"/*.deb; do dpkg -x "$package" "$folder"; done
  fi
  LD_LIBRARY_PATH=$(echo "$folder"/usr/lib/*-linux-gnu)
  VK_ICD_FILENAMES=$(echo "$folder"/usr/share/vulkan/icd.d/radeon_icd*.json)
  export LD_LIBRARY_PATH VK_ICD_FILENAMES LD_PRELOAD=$LD_LIBRARY_PATH/libamdgpu_noop_drm_shim.so
  export AMDGPU_GPU_ID=$1 WGPU_BACKEND=vulkan
}
