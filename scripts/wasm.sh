# Shared by the scripts that build WebAssembly.

WASM=wasm32-unknown-unknown

# Adds the target through rustup, or else puts a toolchain from conda-forge that has it on the path.
require_wasm_target() {
  [ -d "$(rustc --print target-libdir --target $WASM)" ] && return
  rustup target add $WASM 2>/dev/null && return
  if ! command -v micromamba >/dev/null; then
    echo "install Rust's target $WASM, then run this again" >&2
    exit 1
  fi
  install_oldest_rust
  use_oldest_rust
}

# Builds a module for a device, and writes it with its bindings: build_wasm cpu|gpu FILE FOLDER NAME [ARGUMENTS FOR CARGO]
build_wasm() {
  local flags="-C target-feature=+simd128 --remap-path-prefix=$HOME=~"
  # Less inlining and unrolling make it an eighth smaller, and about a tenth slower.
  [ "$1" = gpu ] || flags+=" -C llvm-args=-inline-threshold=60 -C llvm-args=-unroll-runtime=false"
  CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS=$flags \
    cargo build --locked --quiet --package gradwell-wasm --target $WASM --profile "web-$1" "${@:5}"
  CARGO_PROFILE_DEV_OPT_LEVEL=1 cargo run --locked --quiet --package gradwell-bindgen --target-dir "$TOOLS/bindgen" -- \
    "${CARGO_TARGET_DIR:-target}/$WASM/web-$1/$2" "$3" "$4"
}
