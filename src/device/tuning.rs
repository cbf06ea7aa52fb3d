//! The row of the tile table that a sweep found for an adapter, as a file in the user's cache folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use etcetera::BaseStrategy;

use super::{DeviceInfo, Tiles};
use crate::BoxError;

/// Each column's value, by its name.
pub(crate) type Row = BTreeMap<String, usize>;

/// Where an adapter's row is kept, if the user has a home. `GRADWELL_CACHE` names another folder.
pub(crate) fn path(adapter: &DeviceInfo) -> Option<PathBuf> {
    let usual = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("gradwell"));
    let given = std::env::var_os("GRADWELL_CACHE").filter(|folder| !folder.is_empty());
    let words =
        adapter.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(["tiles", adapter.backend].into_iter().chain(words)).join("-");
    Some(given.map(PathBuf::from).or_else(usual)?.join(name.to_lowercase() + ".json"))
}

pub(crate) fn row(mut tiles: Tiles) -> Row {
    Tiles::COLUMNS.iter().map(|column| (column.name.into(), *(column.field)(&mut tiles))).collect()
}

/// The adapter's own row if one is kept, or else that of its `class`.
#[cfg_attr(not(any(feature = "wgpu-30", feature = "wgpu-31")), allow(dead_code))]
pub(super) fn load(adapter: &DeviceInfo, class: Tiles) -> Tiles {
    let Some(path) = path(adapter).filter(|path| path.exists()) else { return class };
    let read = || apply(&serde_json::from_slice(&std::fs::read(&path)?)?, class);
    read().unwrap_or_else(|cause| {
        log::warn!("{} is not used: {cause}; `gradwell bench --sweep` replaces it", path.display());
        class
    })
}

/// Only values that a sweep could have chosen are known to give right kernels.
fn apply(row: &Row, mut tiles: Tiles) -> Result<Tiles, BoxError> {
    for column in &Tiles::COLUMNS {
        let field = (column.field)(&mut tiles);
        match row.get(column.name) {
            Some(value) if value == field || column.values.contains(value) => *field = *value,
            Some(value) => return Err(format!("its {} cannot be {value}", column.name).into()),
            None => {}
        }
    }
    Ok(tiles)
}
