//! LIBSVM text: a label, then `index:value` pairs.

use std::io::BufRead;

use ndarray::Array2;

use super::rows::{Collector, Like, Rows, Wanted, checked_size, number, reserve};
use super::source::{Place, Source, quoted};
use crate::data::{Schema, check_width};
use crate::device::Csr;
use crate::{Features, Result};

pub(super) fn read(source: Source<'_>, wanted: Wanted, like: Option<Like<'_>>) -> Result<Rows> {
    let (place, mut text) = (source.place, source.text());
    let (mut targets, mut sparse) = (Collector::new(wanted), Sparse::default());
    let known_first = like.and_then(|like| like.schema.first_index);
    let (mut bytes, mut pairs) = (Vec::new(), Vec::new());
    for line in 1.. {
        bytes.clear();
        if text.read_until(b'\n', &mut bytes).map_err(|cause| place.unreadable(cause))? == 0 {
            break;
        }
        let fault = |reason| place.fault_at(line, reason);
        let content = bytes.split(|&byte| byte == b'#').next().unwrap_or_default();
        let content = str::from_utf8(content).map_err(|_| fault(NOT_LIBSVM.into()))?;
        if content.trim().is_empty() {
            continue;
        }
        if content.trim().contains('\r') {
            return Err(fault("lines end in a bare CR: save them with LF or CRLF".into()));
        }
        match parse_line(content, &mut pairs).map_err(fault)? {
            Some(label) => targets.push(label).map_err(fault)?,
            None if wanted == Wanted::FeaturesOnly => {}
            None => return Err(fault("the row has no label".into())),
        }
        if known_first == Some(1) && pairs.first().is_some_and(|pair| pair.0 == 0) {
            return Err(fault("there is an index 0, but the training file counted from 1".into()));
        }
        sparse.push_row(&pairs)?;
    }
    let first = known_first.unwrap_or(u32::from(!sparse.runs.iter().any(|run| run.index == 0)));
    let ends = sparse.runs.iter().map(|run| (run.index - first) as usize + run.len as usize);
    let found = ends.max().unwrap_or(0);
    let width = like.map_or(found, |like| like.features);
    if found > width {
        place.warn(format!(
            "it has {found} features; those past the training data's {width} are ignored"
        ));
    }
    let schema = Schema { first_index: Some(first), ..Schema::default() };
    check_width(width).map_err(|limit| place.past(limit))?;
    let features = match 2 * sparse.values.len() > sparse.rows.len().saturating_mul(width) {
        true => sparse.densify(place, first, width)?.into(),
        false => sparse.compress(first, width),
    };
    Ok(Rows { features, targets, weights: None, schema })
}

const NOT_LIBSVM: &str = "this is not LIBSVM text; a table's name must end in .csv or .tsv";

/// Returns the label, and leaves the features in `pairs`, sorted.
fn parse_line<'a>(line: &'a str, pairs: &mut Vec<(u32, f32)>) -> Result<Option<&'a str>, String> {
    let mut words = line.split_ascii_whitespace().peekable();
    let label = words.next_if(|word| !word.contains(':'));
    if let Some(label) = label.filter(|label| label.contains([',', ';'])) {
        return Err(format!("{} is not one label: {NOT_LIBSVM}", quoted(label)));
    }
    pairs.clear();
    for word in words.filter(|word| !word.starts_with("qid:")) {
        let Some((index, value)) = word.split_once(':') else {
            return Err(format!("{} is not index:value: {NOT_LIBSVM}", quoted(word)));
        };
        let index =
            index.parse().map_err(|_| format!("{} is not a feature index", quoted(index)))?;
        pairs.push((index, number(value).map_err(|why| format!("at index {index}, {why}"))?));
    }
    pairs.sort_unstable_by_key(|pair| pair.0);
    match pairs.windows(2).find(|both| both[0].0 == both[1].0) {
        Some(both) => Err(format!("index {} is given twice", both[0].0)),
        None => Ok(label),
    }
}

/// Rows whose width is not yet known. Indices are kept as runs, so that a dense file needs little
/// more memory than its matrix.
#[derive(Default)]
struct Sparse {
    values: Vec<f32>,
    runs: Vec<Run>,
    /// Each row's first run.
    rows: Vec<usize>,
}

struct Run {
    index: u32,
    len: u32,
}

impl Sparse {
    fn push_row(&mut self, pairs: &[(u32, f32)]) -> Result<()> {
        self.rows.push(self.runs.len());
        let runs = pairs.chunk_by(|a, b| a.0 + 1 == b.0);
        self.runs.extend(runs.map(|run| Run { index: run[0].0, len: run.len() as u32 }));
        reserve(&mut self.values, pairs.len())?;
        self.values.extend(pairs.iter().map(|pair| pair.1));
        Ok(())
    }

    /// Leaves out the values past `columns`.
    fn compress(self, first: u32, columns: usize) -> Features {
        let Self { mut values, runs, rows } = self;
        let (mut starts, mut indices, mut read) = (vec![0], Vec::with_capacity(values.len()), 0);
        for (&start, end) in rows.iter().zip(rows.iter().copied().skip(1).chain([runs.len()])) {
            for run in &runs[start..end] {
                let kept =
                    (run.len as usize).min(columns.saturating_sub((run.index - first) as usize));
                values.copy_within(read..read + kept, indices.len());
                indices.extend((0..kept as u32).map(|at| run.index - first + at));
                read += run.len as usize;
            }
            starts.push(indices.len());
        }
        values.truncate(indices.len());
        values.shrink_to_fit();
        Csr { columns, starts, indices, values }.into()
    }

    /// Moves the rows into the matrix from the last, and gives their memory back as it goes.
    fn densify(mut self, place: Place<'_>, first: u32, width: usize) -> Result<Array2<f32>> {
        let shape = (self.rows.len(), width);
        let mut dense = crate::error::zeros(checked_size(place, shape.0, width)?)?;
        for (row, &first_run) in self.rows.iter().enumerate().rev() {
            let row = &mut dense[row * width..][..width];
            for Run { index, len } in self.runs.drain(first_run..).rev() {
                let values = self.values.drain(self.values.len() - len as usize..);
                let slots = row.iter_mut().skip((index - first) as usize);
                slots.zip(values).for_each(|(slot, value)| *slot = value);
            }
            if self.values.capacity() - self.values.len() > self.values.len() / 8 + (1 << 20) {
                self.values.shrink_to_fit();
                self.runs.shrink_to_fit();
            }
        }
        Ok(Array2::from_shape_vec(shape, dense).expect("its size"))
    }
}
