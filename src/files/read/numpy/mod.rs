//! NumPy's `.npy` and `.npz` files, and SciPy's sparse matrices in the latter.

mod archive;
mod array;
mod element;
mod mapped;
mod sparse;

use std::path::Path;

use archive::Archive;
use array::Array;
use ndarray::Array2;

use super::place::Place;
use super::rows::{Collector, Rows, Wanted};
use super::source::{Format, Source};
use crate::Result;

/// `labels` is a file that holds `y`. A plain `.npy` is mapped if that is asked for, or if it must be.
pub(super) fn read(
    mut source: Source<'_>,
    labels: Option<&Path>,
    wanted: Wanted,
    maps: bool,
) -> Result<Rows> {
    let (place, turn) = (source.place, source.turn);
    let rows = |count, features, targets| Rows {
        count,
        features,
        targets,
        weights: None,
        schema: Default::default(),
    };
    if source.format()? == Format::Npy {
        let (is_plain, x) = (source.is_plain, Array::alone(source, "X")?);
        let count = x.rows()?;
        let (targets, x) = (targets(place, None, labels, wanted, count)?, x.in_turn(turn));
        let map = (is_plain && (maps || !x.fits_memory())).then(|| mapped::matrix(place, turn));
        if let Some(features) = map.transpose()?.flatten() {
            return Ok(rows(count, features, targets));
        }
        return Ok(rows(count, x.matrix()?.into(), targets));
    }
    let mut archive = Archive::open(source)?;
    let shape = sparse::shape(&mut archive)?;
    let count = shape.map_or_else(|| archive.array("X")?.rows(), |(rows, _)| Ok(rows))?;
    let targets = targets(place, Some(&mut archive), labels, wanted, count)?;
    let features = match shape {
        Some(shape) => sparse::read(&mut archive, shape, turn)?,
        None => archive.array("X")?.in_turn(turn).matrix()?.into(),
    };
    Ok(rows(count, features, targets))
}

fn targets(
    place: Place<'_>,
    archive: Option<&mut Archive<'_>>,
    labels: Option<&Path>,
    wanted: Wanted,
    rows: usize,
) -> Result<Collector> {
    let y = match (labels, archive) {
        _ if wanted == Wanted::FeaturesOnly => return Ok(Collector::Ignored),
        (Some(path), _) => Array::alone(Source::open(path)?, "y")?,
        (None, Some(archive)) if archive.has("y") => archive.array("y")?,
        _ => {
            return Err(place.fault(
                "it has no array y of labels: save them with numpy.save, and give that file with \
                 --labels (for a test set, --test-labels)",
            ));
        }
    };
    let (place, shape) = (y.place, y.shape.clone());
    let columns = match shape[..] {
        [given] if given == rows => 1,
        [given, columns] if given == rows && (columns == 1 || wanted == Wanted::Values) => columns,
        _ => {
            let need = format!("needs a label for each of {rows} rows");
            return Err(place.fault(format!("y has shape {shape:?}, and {need}")));
        }
    };
    if wanted == Wanted::Values {
        let values = y.reshaped(&[rows, columns]).matrix();
        return values.map(Array2::into_raw_vec_and_offset).map(|all| Collector::Values(all.0));
    }
    let mut targets = Collector::new(wanted);
    y.each_text(|label| targets.push(label)).map(|()| targets)
}
