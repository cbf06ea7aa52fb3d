//! Data files as people save them, and stored models.
#![cfg(feature = "files")]

mod arrays;
mod columns;
mod damage;
mod in_memory;
mod libsvm;
mod models;
mod offsets;
mod refusals;
mod spellings;
mod tables;

use std::io::Write;
use std::path::PathBuf;

use gradwell::ndarray::{Array2, array};
use gradwell::{Dataset, Device, Mlp, Model, Result};
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        let file = std::fs::File::create(&path).unwrap();
        let mut file: Box<dyn Write> = match name.rsplit('.').next() {
            Some("gz") => Box::new(flate2::write::GzEncoder::new(file, Default::default())),
            Some("bz2") => Box::new(bzip2::write::BzEncoder::new(file, Default::default())),
            _ => Box::new(file),
        };
        file.write_all(content.as_ref()).unwrap();
        path
    }
}

fn train(data: Result<Dataset>) -> Model {
    let mlp = Mlp::new(&[3]).standardize(false).epochs(2);
    mlp.train(&Device::cpu(), &data.unwrap()).unwrap().into_model()
}

/// Two sets are the same if they train the same model.
#[track_caller]
fn assert_same(found: Result<Dataset>, wanted: Result<Dataset>) {
    let (found, wanted) = (train(found), train(wanted));
    assert_eq!((found.weights(), found.labels()), (wanted.weights(), wanted.labels()));
}

fn clean() -> Array2<f32> {
    array![[1.5, -2.0], [0.0, 0.25], [3.0, 40.0]]
}
