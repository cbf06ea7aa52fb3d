use gradwell::files::Reader;
use gradwell::ndarray::array;
use gradwell::{Device, Model};

use super::Folder;
use crate::close::{assert_close, assert_names};
use crate::rig::fixture;

const MLP: &str = "mlp-1.safetensors";

#[test]
fn a_stored_model_opens_whole_and_saves_to_the_same_bytes() {
    let (model, folder) = (Model::load(fixture(MLP)).unwrap(), Folder::new());
    let rows = Reader::classes()
        .read_features(folder.file("new.csv", "y,x\n-2,1.5\n0.25,0\n"), &model)
        .unwrap();
    let predictions = model.predict(&Device::cpu(), rows).unwrap();
    assert_eq!(predictions.labels().unwrap(), ["b", "a"]);
    // As PyTorch scores them, with the file loaded into nn.Sequential(Linear, Tanh, Linear).
    assert_close(
        predictions.scores().as_slice().unwrap(),
        &[-3.707324, 5.313205, 2.691847, -5.008109],
    );
    let copy = folder.file("copy", "");
    model.save(&copy).unwrap();
    assert_eq!(std::fs::read(copy).unwrap(), std::fs::read(fixture(MLP)).unwrap());
}

#[test]
fn a_model_passes_through_bytes_as_through_a_file() {
    let bytes = std::fs::read(fixture(MLP)).unwrap();
    assert_eq!(Model::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    assert_names(Model::from_bytes(&bytes[..bytes.len() - 4]), &["the model", "cut short"]);
}

#[test]
fn a_newer_cut_or_foreign_model_is_refused() {
    let (bytes, folder) = (std::fs::read(fixture(MLP)).unwrap(), Folder::new());
    let changed = |from: &str, to: &str| {
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        folder.file("model", [&bytes[..at], to.as_bytes(), &bytes[at + to.len()..]].concat())
    };
    assert_names(
        Model::load(changed(r#""format_version":"1""#, r#""format_version":"9""#)),
        &["format_version is 9"],
    );
    assert_names(Model::load(changed("tanh", "relu")), &["corrupt", "checksum"]);
    assert_names(Model::load(folder.file("model", "x,y,kind\n1,2,a\n")), &["not a safetensors"]);
    assert_names(Model::load(folder.file("model", &bytes[..bytes.len() - 4])), &["cut short"]);
    assert_names(Model::load(fixture("optimizer-1.safetensors")), &["\"optimizer\""]);
}

/// Another program that edits a model drops its checksum.
#[test]
fn a_model_with_no_checksum_opens_if_its_parts_agree() {
    let (bytes, folder) = (std::fs::read(fixture(MLP)).unwrap(), Folder::new());
    let edited = |from: &str, to: &str| {
        let mut bytes = bytes.clone();
        for (from, to) in [("checksum", "previous"), (from, to)] {
            let at = bytes.windows(from.len()).position(|window| window == from.as_bytes());
            bytes[at.unwrap()..][..to.len()].copy_from_slice(to.as_bytes());
        }
        Model::load(folder.file("model", bytes))
    };
    assert_eq!(
        edited("tanh", "relu").unwrap().weights(),
        Model::load(fixture(MLP)).unwrap().weights()
    );
    assert_names(edited("tanh", "sinh"), &["sinh"]);
    assert_names(edited("2.bias", "3.bias"), &["2.weight"]);
}

#[test]
fn a_model_of_arrays_takes_names_and_then_matches_a_table_by_them() {
    let weights = gradwell::Weights::new([(array![[1.0, -1.0]], array![0.0])]).unwrap();
    let model = Model::linear(weights, gradwell::Loss::Hinge).unwrap();
    assert_names(model.clone().with_labels(["a"]), &["2 classes", "1 names"]);
    assert_names(model.clone().with_feature_names(["x", "x"]), &["two features", "\"x\""]);
    let named = model.with_labels(["low", "high"]).unwrap().with_feature_names(["x", "y"]).unwrap();
    let model = Model::from_bytes(&named.to_bytes()).unwrap();
    let reader = Reader::classes().in_memory("t.csv", "y,kind,x\n1,high,5\n5,low,1\n");
    let predictions = model.predict(&Device::cpu(), reader.read_features("t.csv", &model).unwrap());
    assert_eq!(predictions.unwrap().labels().unwrap(), ["high", "low"]);
    assert!(model.is_linear());
}
