//! Paths that name a file for each rank.

use std::path::{Path, PathBuf};

use super::place::Place;
use crate::{Ranks, Result};

/// `path` with this number for any `{rank}`.
pub fn part_path(path: &Path, rank: usize) -> PathBuf {
    path.to_str().map_or(path.into(), |path| path.replace("{rank}", &rank.to_string()).into())
}

/// Fails if the parts go on past the last rank's, since their rows would be left out.
pub(super) fn check_none_is_left(path: &Path, ranks: &Ranks) -> Result<()> {
    let next = part_path(path, ranks.count());
    if !next.exists() {
        return Ok(());
    }
    Err(Place(&next).fault(format!(
        "the last rank is {}, so none would read it: start a rank for each part, or move it away",
        ranks.count() - 1
    )))
}
