//! Files that are cut anywhere, or have any byte changed.

use std::path::Path;

use gradwell::files::Reader;
use gradwell::ndarray::array;
use gradwell::{Adam, Dataset, Device, Mlp, Model, Result, host};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};

use super::arrays::{floats, npz, sparse, whole};
use super::{Folder, clean, train};
use crate::rig::fixture;

/// Gives `open` each damaged copy. What it returns must be as for the whole file, or bad input.
fn assert_noticed<T: PartialEq + std::fmt::Debug>(
    name: &str,
    bytes: &[u8],
    open: impl Fn(&Path) -> Result<T>,
) {
    let (folder, mut random) = (Folder::new(), Random::seed_from_u64(0));
    let whole = open(&folder.file(name, bytes)).unwrap();
    for at in 0..bytes.len() {
        let mut changed = bytes.to_vec();
        changed[at] ^= 1 << random.random_range(0..8);
        for damaged in [&changed, &bytes[..at]] {
            match open(&folder.file(name, damaged)) {
                Ok(found) => assert_eq!(found, whole, "byte {at} of {name}"),
                Err(fault) => {
                    assert!(fault.is_bad_input() && fault.to_string().contains(name), "{fault:?}")
                }
            }
        }
    }
}

#[test]
fn damage_to_a_stored_format_is_noticed() {
    let bytes = |name| std::fs::read(fixture(name)).unwrap();
    for name in ["mlp-1.safetensors", "linear-1.safetensors"] {
        let parts = |model: Model| {
            (model.weights().clone(), model.labels().map(<[_]>::to_vec), model.loss())
        };
        assert_noticed("model", &bytes(name), |path| Model::load(path).map(parts));
    }
    assert_noticed("state", &bytes("optimizer-1.safetensors"), |path| {
        let mut adam = host::Optimizer::new(Adam::new(0.1))?;
        let id = adam.add(1)?;
        adam.load(path)?;
        Ok((adam.steps(id)?, adam.moment(id, "exp_avg")?, adam.moment(id, "exp_avg_sq")?))
    });
    let (data, cpu) = (Dataset::classes(clean(), ["b", "a", "b"]).unwrap(), Device::cpu());
    assert_noticed("run", &bytes("mlp-checkpoint-1.safetensors"), |path| {
        let mlp = Mlp::new(&[3]).rule(Adam::new(0.1)).epochs(3).resume(path);
        Ok(mlp.train(&cpu, &data)?.model().weights().clone())
    });
}

#[test]
fn damage_to_a_zipped_file_is_noticed() {
    let (folder, reader) = (Folder::new(), Reader::classes());
    let model = train(Dataset::classes(array![[1.0, 2.0], [3.0, 4.0]], [0, 1]));
    let packed = |name| std::fs::read(folder.file(name, "1,2,a\n3,4,b\n")).unwrap();
    let files = [
        ("a.npz", npz(&[("X", floats(&[2, 2], &[1.0, 2.0, 3.0, 4.0]))])),
        ("a.npz", sparse("coo", [2, 2], whole(&[5]), &[("row", &[1]), ("col", &[0])])),
        ("gz.csv", packed("a.gz")),
        ("bz2.csv", packed("a.bz2")),
    ];
    for (name, bytes) in files {
        assert_noticed(name, &bytes, |path| reader.read_features(path, &model)?.to_dense());
    }
}
