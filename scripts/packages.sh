# Shared by the test scripts.

# All scripts share one build. It has every feature but mpi, unless GRADWELL_MPI is set.
FEATURES=(--features "wgpu-30,sprs${GRADWELL_MPI:+,mpi}")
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

require_mpi() {
  { mpicc --showme:version && mpirun --version && ldconfig -p | grep libclang; } >/dev/null 2>&1 ||
    install openmpi-bin libopenmpi-dev libclang-dev
}

# With no desktop, Mesa's device-select layer only prints errors.
[ -n "${XDG_RUNTIME_DIR:-}" ] || export NODEVICE_SELECT=1

# Installs conda-forge's packages, given after a name for their folder in $TOOLS.
install_from_conda() {
  [ -d "$TOOLS/$1" ] || micromamba create -y -q -p "$TOOLS/$1" -c conda-forge "${@:2}" >/dev/null
}

OLDEST_RUST=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

# Installs the oldest Rust that the crate allows, for this machine and for WebAssembly.
install_oldest_rust() {
  install_from_conda "rust-$OLDEST_RUST" --no-deps "rust=$OLDEST_RUST" \
    "rust-std-$(rustc --print host-tuple)=$OLDEST_RUST" "rust-std-wasm32-unknown-unknown=$OLDEST_RUST"
}

use_oldest_rust() {
  export PATH=$TOOLS/rust-$OLDEST_RUST/bin:$PATH
  rustc --version | grep -F "rustc $OLDEST_RUST."
}

# Prints the program that `cargo test` builds for these arguments, such as --test library.
executable() {
  cargo test --locked "${FEATURES[@]}" --no-run "$@" 2>&1 | sed -n 's/.*Executable.*(\(.*\))/\1/p' | grep .
}
