//! Timing every variant of the kernels, to find a GPU's row of the tile table.

use std::time::Duration;

use super::{Shape, Workload};
use crate::device::Tiles;
use crate::{Device, Error, Precision, Result};

/// A value must be this much faster than the table's to replace it.
const MARGIN: f64 = 1.03;
/// On an emulator a sweep shows only that it runs, so its work is this many times smaller.
const EMULATED: usize = 64;

/// A column of the table, and the values that it may take.
struct Column {
    name: &'static str,
    field: fn(&mut Tiles) -> &mut usize,
    values: &'static [usize],
    /// What it matters to.
    workloads: fn() -> Vec<Workload>,
}

macro_rules! column {
    ($field:ident in $values:expr, $workloads:expr) => {
        Column {
            name: stringify!($field),
            field: |tiles| &mut tiles.$field,
            values: &$values,
            workloads: $workloads,
        }
    };
}

const COLUMNS: [Column; 11] = [
    column!(update_threads in [32, 64, 128, 256], || named(&["adam-16m"])),
    column!(product_rows in [32, 64, 128], products),
    column!(fill in [16, 32, 64, 128, 256, 512], || named(&["mlp-wide", "mlp-deep"])),
    column!(split_depth in [64, 128, 256, 1024], || named(&["mlp-wide"])),
    column!(fused_threads in [32, 64, 128, 256], || named(&["mlp-small", "mlp-deep"])),
    column!(fused_rows in [4, 8, 16, 32, 64], || named(&["mlp-deep"])),
    column!(threads in [64, 128, 256], passes),
    column!(lanes in [4, 8, 16, 32, 64], passes),
    column!(shuffles in [1, 8, 32, 64], passes),
    column!(hot_columns in [1, 64, 256, 1024], passes),
    column!(looped_values in [0, 1 << 12, 1 << 14, 1 << 16], small_steps),
];

fn named(names: &[&str]) -> Vec<Workload> {
    names.iter().map(|name| Workload::named(name).expect("a known name")).collect()
}

fn products() -> Vec<Workload> {
    vec![Workload::Mlp { widths: vec![512, 1024, 512, 10], batch: 4096, precision: Precision::F32 }]
}

fn passes() -> Vec<Workload> {
    named(&["pass-dense", "pass-sparse"]).into_iter().map(|pass| pass.sized(1 << 16)).collect()
}

fn small_steps() -> Vec<Workload> {
    let shape = Shape { rows: 1 << 14, features: 127, stored: None };
    [16, 48, 128].map(|batch| Workload::Saga { shape, batch }).into()
}

/// What one column's values cost.
#[derive(Debug, serde::Serialize)]
pub struct Swept {
    /// The column.
    pub name: &'static str,
    /// What was timed.
    pub workloads: Vec<String>,
    /// Each value, with the geometric mean of the workloads' seconds.
    pub times: Vec<(usize, f64)>,
    /// The value in the table.
    pub present: usize,
    /// That, unless another is clearly faster.
    pub best: usize,
}

/// Times each column in turn, with the earlier ones at their best. Each timing lasts about `budget`.
pub fn sweep(
    device: &Device,
    budget: Duration,
) -> Result<impl ExactSizeIterator<Item = Result<Swept>>> {
    let no_tiles =
        || Error::setting("sweep", "the tile table is for wgpu adapters, not the CPU backend");
    let mut tiles = device.tiles().ok_or_else(no_tiles)?;
    Ok(COLUMNS.iter().map(move |column| {
        let (present, mut workloads) = (*(column.field)(&mut tiles), (column.workloads)());
        for workload in workloads.iter_mut().filter(|_| device.info().is_software()) {
            *workload = workload.clone().sized(workload.size().1.div_ceil(EMULATED));
        }
        let others = column.values.iter().copied().filter(|&value| value != present);
        let mut times = Vec::new();
        for value in [present].into_iter().chain(others) {
            *(column.field)(&mut tiles) = value;
            let (variant, mut logarithms) = (device.retuned(tiles), 0.0);
            for workload in &workloads {
                logarithms += workload.time(&variant, budget)?.seconds.ln();
            }
            times.push((value, (logarithms / workloads.len() as f64).exp()));
        }
        let best = choose(&times);
        *(column.field)(&mut tiles) = best;
        times.sort_by_key(|&(value, _)| value);
        let workloads = workloads.iter().map(Workload::to_string).collect();
        Ok(Swept { name: column.name, workloads, times, present, best })
    }))
}

/// The first of `times` is the table's.
fn choose(times: &[(usize, f64)]) -> usize {
    let fastest =
        times.iter().fold(times[0], |best, &next| if next.1 < best.1 { next } else { best });
    if MARGIN * fastest.1 < times[0].1 { fastest.0 } else { times[0].0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_must_be_clearly_faster() {
        assert_eq!(choose(&[(64, 1.0), (32, 0.98), (128, 1.5)]), 64);
        assert_eq!(choose(&[(64, 1.0), (32, 0.95), (128, 0.9)]), 128);
    }

    #[test]
    fn the_least_and_the_greatest_values_give_right_results() {
        for pick in [<[usize]>::first, <[usize]>::last] {
            let mut tiles = Tiles::DISCRETE;
            COLUMNS
                .iter()
                .for_each(|column| *(column.field)(&mut tiles) = *pick(column.values).unwrap());
            super::super::check::assert_passes(&Device::gpu().unwrap().retuned(tiles));
        }
    }
}
