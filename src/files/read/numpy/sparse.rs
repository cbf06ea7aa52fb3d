//! What `scipy.sparse.save_npz` writes: CSR, CSC, COO, BSR or DIA.

use super::archive::Archive;
use crate::data::{Shards, check_width};
use crate::device::Csr;
use crate::files::read::place::{Place, quoted};
use crate::files::read::rows::is_best_dense;
use crate::files::read::turn::Turn;
use crate::memory::{resize, zeros};
use crate::{Error, Features, Result};

type Shape = (usize, usize);

/// The matrix's rows and columns, if the archive is a sparse matrix.
pub(super) fn shape(archive: &mut Archive<'_>) -> Result<Option<Shape>> {
    if !(archive.has("format") && archive.has("shape")) {
        return Ok(None);
    }
    let (place, sides) = (archive.place, archive.array("shape")?.indices::<usize>(usize::MAX)?);
    let [rows @ (1..), columns @ (1..)] = sides[..] else {
        let sides = &sides[..sides.len().min(8)];
        return Err(place.fault(format!("it has shape {sides:?}, and must be rows by features")));
    };
    check_width(columns).and(Shards::whole(rows)).map_err(|limit| place.past(limit))?;
    Ok(Some((rows, columns)))
}

pub(super) fn read(
    archive: &mut Archive<'_>,
    shape @ (rows, columns): Shape,
    turn: Turn,
) -> Result<Features> {
    let (place, mut format) = (archive.place, String::new());
    archive.array("format")?.each_text(|text| {
        format = text.into();
        Ok(())
    })?;
    let data = archive.array("data")?;
    let (sides, values) = (data.shape.clone(), data.values()?);
    let mut matrix = match (format.as_str(), &sides[..]) {
        ("csr", &[stored]) => {
            let (starts, indices) = compressed(archive, shape, stored)?;
            Csr { columns, starts, indices, values }
        }
        ("csc", &[stored]) => {
            let (starts, indices) = compressed(archive, (columns, rows), stored)?;
            let entries =
                spread(&starts).map(|(column, at)| (indices[at] as _, column, values[at]));
            gather(place, shape, entries)?
        }
        ("coo", &[stored]) => {
            let down = archive.array("row")?.indices::<u32>(rows)?;
            let across = archive.array("col")?.indices::<u32>(columns)?;
            if [down.len(), across.len()] != [stored; 2] {
                return Err(inconsistent(place));
            }
            gather(
                place,
                shape,
                (0..stored).map(|at| (down[at] as _, across[at] as _, values[at])),
            )?
        }
        ("bsr", &[stored, high @ (1..), wide @ (1..)]) if rows % high + columns % wide == 0 => {
            let (starts, indices) = compressed(archive, (rows / high, columns / wide), stored)?;
            let entries = spread(&starts).flat_map(|(band, at)| {
                let (top, left) = (band * high, indices[at] as usize * wide);
                let block = values[at * high * wide..][..high * wide].iter().enumerate();
                block.map(move |(at, &value)| (top + at / wide, left + at % wide, value))
            });
            gather(place, shape, entries)?
        }
        ("dia", &[diagonals, len]) => {
            let whole = |offset: f64| (offset.fract() == 0.0).then_some(offset as isize);
            let offsets = archive.array("offsets")?.convert("an offset", whole)?;
            if offsets.len() != diagonals {
                return Err(inconsistent(place));
            }
            let entries = values.iter().enumerate().filter_map(|(at, &value)| {
                let column = at % len;
                let row = column.checked_add_signed(offsets[at / len].checked_neg()?)?;
                (row < rows && column < columns).then_some((row, column, value))
            });
            gather(place, shape, entries)?
        }
        ("csr" | "csc" | "coo" | "bsr" | "dia", _) => return Err(inconsistent(place)),
        _ => return Err(place.fault(format!("{} is no sparse format of SciPy", quoted(format)))),
    };
    tidy(&mut matrix, turn)?;
    let (is_dense, sparse) =
        (is_best_dense(matrix.rows(), columns, matrix.values.len()), Features::from(matrix));
    if is_dense { sparse.to_dense().map(Into::into).map_err(|e| place.past(e)) } else { Ok(sparse) }
}

fn inconsistent(place: Place<'_>) -> Error {
    place.fault("it is corrupt: the arrays of its sparse matrix do not fit together")
}

/// Where each of `lines` starts among the `stored` entries, and their indices below `end`.
fn compressed(
    archive: &mut Archive<'_>,
    (lines, end): Shape,
    stored: usize,
) -> Result<(Vec<usize>, Vec<u32>)> {
    let starts = archive.array("indptr")?.indices(stored + 1)?;
    let indices = archive.array("indices")?.indices(end)?;
    let fits = starts.len() == lines + 1 && starts[0] == 0 && starts.is_sorted();
    let fits = fits && indices.len() == stored;
    fits.then_some((starts, indices)).ok_or_else(|| inconsistent(archive.place))
}

/// Each entry's line and position.
fn spread(starts: &[usize]) -> impl Iterator<Item = (usize, usize)> + Clone {
    let lines = starts.windows(2).enumerate();
    lines.flat_map(|(line, ends)| (ends[0]..ends[1]).map(move |at| (line, at)))
}

/// Sorts entries of row, column and value into their rows.
fn gather(
    place: Place<'_>,
    (rows, columns): Shape,
    entries: impl Iterator<Item = (usize, usize, f32)> + Clone,
) -> Result<Csr> {
    let past = |limit| place.past(limit);
    let mut starts: Vec<usize> = zeros(rows + 2).map_err(past)?;
    entries.clone().for_each(|(row, ..)| starts[row + 2] += 1);
    (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let stored = starts.pop().expect("its last");
    let (mut indices, mut values) = (zeros(stored).map_err(past)?, zeros(stored).map_err(past)?);
    for (row, column, value) in entries {
        let at = &mut starts[row + 1];
        (indices[*at], values[*at]) = (column as u32, value);
        *at += 1;
    }
    Ok(Csr { columns, starts, indices, values })
}

/// Sorts each row, sums the values of a repeated index as SciPy does, and leaves out zeros and the rows
/// of other turns.
fn tidy(Csr { starts, indices, values, .. }: &mut Csr, turn: Turn) -> Result<()> {
    let (mut pairs, mut end, mut kept, rows) = (Vec::new(), 0, 0, starts.len() - 1);
    for row in 0..rows {
        let start = std::mem::replace(&mut end, starts[row + 1]);
        let Some(own) = turn.own(row) else { continue };
        pairs.clear();
        pairs.extend((start..end).map(|at| (indices[at], values[at])));
        pairs.sort_by_key(|pair| pair.0);
        for same in pairs.chunk_by(|a, b| a.0 == b.0) {
            let sum = same.iter().map(|pair| f64::from(pair.1)).sum::<f64>() as f32;
            (indices[kept], values[kept]) = (same[0].0, sum);
            kept += usize::from(sum != 0.0);
        }
        starts[own + 1] = kept;
    }
    starts.truncate(turn.among(rows) + 1);
    resize(indices, kept).and(resize(values, kept))
}
