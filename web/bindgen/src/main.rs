//! Writes a module's JavaScript bindings: `gradwell-bindgen MODULE.wasm FOLDER NAME`.

use anyhow::{Result, bail};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let [module, folder, name] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        bail!("usage: gradwell-bindgen MODULE.wasm FOLDER NAME");
    };
    Bindgen::new()
        .input_path(module)
        .out_name(name)
        .web(true)?
        .typescript(true)
        .remove_name_section(true)
        .omit_default_module_path(true)
        .generate(folder)
}
