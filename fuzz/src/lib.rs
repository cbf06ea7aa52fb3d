//! What the fuzz targets share. They use the public API, so each input goes through a file.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gradwell::files::Reader;
use gradwell::{Dataset, Device, Mlp, Model};

pub static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);

/// A training table, and its model.
static TRAINED: LazyLock<(Dataset, Model)> = LazyLock::new(|| {
    let data = Reader::classes().read(file("first.csv", b"x,y,kind\n1,2,a\n3,4,b\n")).unwrap();
    let model = Mlp::new(&[2]).epochs(1).train(&CPU, &data).unwrap().into_model();
    (data, model)
});

pub fn file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = std::env::temp_dir().join(format!("{}-{name}", std::process::id()));
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Reads a file in each of its roles. Any of them may refuse it.
pub fn read_all(path: &Path) {
    let (training, model) = &*TRAINED;
    let _ = Reader::classes().read(path);
    let _ = Reader::values().skip_missing(true).read(path);
    let _ = Reader::classes().read_like(path, training);
    let _ = Reader::classes().read_features(path, model);
}
