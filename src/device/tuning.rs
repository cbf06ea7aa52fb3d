//! Tuning files: the tile sizes that `gradwell bench --sweep` found for an adapter, in the user's
//! cache folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{DeviceInfo, Tiles};
use crate::BoxError;

/// The contents of a tuning file: each tunable parameter's value, by its name.
pub(crate) type TunedValues = BTreeMap<String, usize>;

/// The path of an adapter's tuning file. Its folder is `GRADWELL_CACHE`, or else in the user's
/// cache folder, if there is one.
pub(crate) fn path(adapter: &DeviceInfo) -> Option<PathBuf> {
    let chosen_folder = std::env::var_os("GRADWELL_CACHE").filter(|folder| !folder.is_empty());
    let name_parts =
        adapter.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
    let name = Vec::from_iter(["tiles", adapter.backend].into_iter().chain(name_parts)).join("-");
    let folder = chosen_folder.map(PathBuf::from).or_else(default_folder)?;
    Some(folder.join(name.to_lowercase() + ".json"))
}

#[cfg(not(target_family = "wasm"))]
fn default_folder() -> Option<PathBuf> {
    use etcetera::BaseStrategy;
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("gradwell"))
}

#[cfg(target_family = "wasm")]
fn default_folder() -> Option<PathBuf> {
    None
}

pub(crate) fn tuned_values(tiles: Tiles) -> TunedValues {
    tiles.tunable_values().map(|(name, value)| (name.into(), value)).collect()
}

/// The adapter's tuned tile sizes if it has a valid tuning file, or else `defaults`.
pub(super) fn load(adapter: &DeviceInfo, defaults: Tiles) -> Tiles {
    let Some(path) = path(adapter).filter(|path| path.exists()) else { return defaults };
    let read = || apply(&serde_json::from_slice(&std::fs::read(&path)?)?, defaults);
    read().unwrap_or_else(|cause| {
        log::warn!("{} is not used: {cause}; `gradwell bench --sweep` replaces it", path.display());
        defaults
    })
}

/// Overrides `tiles` with the values of a tuning file. It refuses any that a sweep could not have
/// chosen, since only those are known to give correct kernels.
fn apply(tuned: &TunedValues, mut tiles: Tiles) -> Result<Tiles, BoxError> {
    for parameter in &Tiles::TUNABLE {
        let field = (parameter.field)(&mut tiles);
        match tuned.get(parameter.name) {
            Some(value) if value == field || parameter.values.contains(value) => *field = *value,
            Some(value) => return Err(format!("its {} cannot be {value}", parameter.name).into()),
            None => {}
        }
    }
    Ok(tiles)
}
