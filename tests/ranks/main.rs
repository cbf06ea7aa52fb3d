//! The library on several ranks. Each test runs itself again under `mpirun`, and each rank also solves the
//! whole problem alone, to compare.

mod failures;
mod files;
mod linear;
mod mpirun;
mod networks;

use std::ops::Range;
use std::path::{Path, PathBuf};

use gradwell::ndarray::{Array1, Array2, s};
use gradwell::{Dataset, Device, Features, Ranks};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

const FOLDER: &str = "GRADWELL_TEST_FOLDER";

/// Runs `test` on each of `count` ranks, with a folder that they share.
fn on_ranks(count: usize, test: impl FnOnce(Ranks, &Path)) {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return test(Ranks::world().unwrap(), &PathBuf::from(folder));
    }
    let (folder, thread) = (tempfile::tempdir().unwrap(), std::thread::current());
    let mut command = mpirun::mpirun();
    command.args(["-n", &count.to_string()]).arg(std::env::current_exe().unwrap());
    command.args(["--exact", thread.name().unwrap(), "--nocapture"]).env(FOLDER, folder.path());
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{stdout}{stderr}");
    assert_eq!(stdout.matches("1 passed").count(), count, "{stdout}");
}

fn devices(ranks: &Ranks) -> [Device; 2] {
    [Device::cpu(), ranks.gpu_device().unwrap()]
}

/// Rows that are sorted by their targets, with columns of unlike sizes and one that is constant.
struct Rows {
    x: Array2<f32>,
    values: Array1<f32>,
    is_sparse: bool,
}

impl Rows {
    fn new(count: usize, features: usize, is_sparse: bool) -> Self {
        let mut random = Random::seed_from_u64(5);
        let mut row = || {
            let mut value = |column: usize| match column {
                0 => 0.1,
                _ if is_sparse && random.random_bool(0.7) => 0.0,
                _ => (random.random::<f32>() - 0.3) * if column == 2 { 8.0 } else { 1.0 },
            };
            let x = Vec::from_iter((0..features).map(&mut value));
            (x[1] - 0.2 * x[2] + x[3] + 0.8 * random.random::<f32>(), x)
        };
        let mut rows = Vec::from_iter((0..count).map(|_| row()));
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let x = Array2::from_shape_fn((count, features), |(row, column)| rows[row].1[column]);
        Self { x, values: rows.iter().map(|row| row.0).collect(), is_sparse }
    }

    /// With so many classes, or with values if that is 1.
    fn set(&self, rows: Range<usize>, classes: usize) -> Dataset {
        let x = self.x.slice(s![rows.clone(), ..]);
        let features = if self.is_sparse {
            let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
            for row in x.rows() {
                let stored = (0..).zip(row).filter(|(_, value)| **value != 0.0);
                stored.for_each(|(column, &value)| {
                    (_, _) = (indices.push(column), values.push(value))
                });
                starts.push(values.len());
            }
            Features::csr(x.ncols(), starts, indices, values).unwrap()
        } else {
            x.into()
        };
        match classes {
            1 => Dataset::values(features, self.values.slice(s![rows])),
            _ => Dataset::classes(features, rows.map(|row| row * classes / self.x.nrows())),
        }
        .unwrap()
    }

    /// Shares of very unlike sizes, of which the first has one class.
    fn own(&self, ranks: &Ranks) -> Range<usize> {
        let start = |rank: usize| self.x.nrows() * rank.pow(2) / ranks.count().pow(2);
        start(ranks.rank())..start(ranks.rank() + 1)
    }

    /// The whole set, and this rank's share of it.
    fn sets(&self, ranks: &Ranks, classes: usize) -> [Dataset; 2] {
        [
            self.set(0..self.x.nrows(), classes),
            self.set(self.own(ranks), classes).pool(ranks).unwrap(),
        ]
    }
}
