# Each function installs a driver that needs no GPU, and has this shell's programs take it alone.
# They need scripts/packages.sh, Debian 12 and micromamba.

use_vulkan() {
  [ -f /usr/share/doc/libvulkan1/copyright ] || install libvulkan1
  export WGPU_BACKEND=vulkan VK_ICD_FILENAMES=$1
}

# Debian's own.
use_lavapipe_22() {
  compgen -G '/usr/share/vulkan/icd.d/lvp_icd.*' >/dev/null || install mesa-vulkan-drivers
  use_vulkan /usr/share/vulkan/icd.d/lvp_icd.*.json
}

# It has cooperative matrices, fuses multiply-adds and flushes denormals.
use_lavapipe_26() {
  install_from_conda lavapipe 'mesa-lavapipe=26'
  use_vulkan "$TOOLS"/lavapipe/share/vulkan/icd.d/lvp_icd.*.json
}

use_opengl() {
  dpkg -s libegl1 libgl1-mesa-dri >/dev/null 2>&1 || install libegl1 libgl1-mesa-dri
  export WGPU_BACKEND=gl LIBGL_ALWAYS_SOFTWARE=1
}

use_swiftshader() {
  local folder=$TOOLS/swiftshader
  if [ ! -d "$folder/usr" ]; then
    mkdir -p "$folder"
    (cd "$folder" && apt-get -qq -o "APT::Sandbox::User=$(id -un)" download chromium-common && dpkg -x ./*.deb .)
  fi
  use_vulkan "$folder/usr/lib/chromium/vk_swiftshader_icd.json"
}

# Khronos's layer, with synchronization validation, over any Vulkan driver. It writes to standard output.
use_validation() {
  install_from_conda layers 'vulkan-validation-layers=1.4'
  export LD_LIBRARY_PATH=$TOOLS/layers/lib VK_LAYER_PATH=$TOOLS/layers/share/vulkan/explicit_layer.d
  export VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
  export VK_KHRONOS_VALIDATION_{VALIDATE_SYNC,SYNCVAL_SHADER_ACCESSES_HEURISTIC}=true
  export VK_KHRONOS_VALIDATION_DEBUG_ACTION=VK_DBG_LAYER_ACTION_LOG_MSG
  export VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,warn,info VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT=false
  # naga gives every type a layout, in workgroup memory too. wgpu silences this message as well.
  export VK_KHRONOS_VALIDATION_MESSAGE_ID_FILTER=VUID-StandaloneSpirv-None-10684
}

# Mesa's AMD driver on a shim of this chip, such as navi21. It compiles kernels and runs none.
use_amd_compiler() {
  local folder=$TOOLS/amd
  if [ ! -d "$folder/usr" ]; then
    mkdir -p "$folder/lists/partial"
    local mirror
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: bookworm' | sed -n 1p)
    echo "deb $mirror bookworm-backports main" >"$folder/sources.list"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=- \
      -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    (cd "$folder" && "${apt[@]}" download {mesa-vulkan-drivers,mesa-drm-shim,libdrm-amdgpu1,libdrm2}/bookworm-backports)
    for package in "$folder"/*.deb; do dpkg -x "$package" "$folder"; done
  fi
  # The backport links to the libraries that Debian's own Mesa brings.
  use_lavapipe_22
  use_vulkan "$folder"/usr/share/vulkan/icd.d/radeon_icd*.json
  LD_LIBRARY_PATH=$(echo "$folder"/usr/lib/*-linux-gnu)
  export LD_LIBRARY_PATH LD_PRELOAD=$LD_LIBRARY_PATH/libamdgpu_noop_drm_shim.so AMDGPU_GPU_ID=$1
}
