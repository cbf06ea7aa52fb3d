//! Each module of the library uses only those below it.

use std::path::{Path, PathBuf};

/// From the bottom up. docs/architecture.md says what each is for.
const LAYERS: &str = "error blocking bounds counts memory vec_pool device ranks storage data weights optimizer loss penalty vector \
                      splitting objective nn linear model driver solvers host wgpu_api wgpu30 wgpu31 plot files diagnostics";

/// The names that follow `prefix` in the code, as in `prefix::name` and `prefix::{name, other}`.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let name = |text: &'a str| {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(name).collect(),
        None => vec![name(rest)],
    };
    code.split(&format!("{prefix}::"))
        .skip(1)
        .flat_map(names)
        .filter(|name| !name.is_empty())
        .collect()
}

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn no_module_uses_one_above_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let layers = Vec::from_iter(LAYERS.split_whitespace());
    // A name at the crate's root is a module, or is exported from one.
    let level = |name: &str| {
        let defines = |&layer: &&str| {
            layer == name || names_after(&root, &format!("use {layer}")).contains(&name)
        };
        layers.iter().position(defines).unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let mut faults = Vec::new();
    for file in files(&source) {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        if ["bin", "lib", "manual"].contains(&module)
            || path.iter().any(|part| part == "tests" || part == "hazards")
        {
            continue;
        }
        let text = std::fs::read_to_string(&file).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = String::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        let above =
            names_after(&code, "crate").into_iter().filter(|name| level(name) > level(module));
        faults.extend(above.map(|name| format!("{} uses {name}", path.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
