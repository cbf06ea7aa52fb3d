//! Data files as people save them, and stored models.
#![cfg(feature = "files")]

use std::io::Write;
use std::path::{Path, PathBuf};

use gradwell::files::Reader;
use gradwell::ndarray::{Array2, ShapeBuilder, array};
use gradwell::{Dataset, Device, Mlp, Model, Result};
use tempfile::TempDir;

use crate::close::{assert_close, assert_names};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        let file = std::fs::File::create(&path).unwrap();
        match name.ends_with(".gz") {
            true => {
                flate2::write::GzEncoder::new(file, Default::default()).write_all(content.as_ref())
            }
            false => (&file).write_all(content.as_ref()),
        }
        .unwrap();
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

#[test]
fn tables_read_alike_however_they_were_saved() {
    let folder = Folder::new();
    let utf16: Vec<u8> = "\u{feff}x\ty\tkind\r\n1.5\t-2\tb\r\n0\t0.25\ta\r\n3\t40\tb\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [(&str, &[u8]); 13] = [
        ("plain.csv", b"1.5,-2,b\n0,0.25,a\n3,40,b"),
        ("header.csv.gz", b"x,y,kind\n1.5,-2,b\n0,0.25,a\n3,40,b\n"),
        ("EXCEL.CSV", b"\xef\xbb\xbfx;y;kind\r\n1,5;-2;b\r\n0;0,25;a\r\n3;40;b\r\n;;\r\n"),
        ("mac.csv", b"x,y,kind\r1.5,-2,b\r0,0.25,a\r3,40,b\r"),
        (
            "padded.csv",
            b"\"x\", \"y\", \"kind\"\n 1.5 , -2, \"b\"\n\n0, 2.5e-1, \"a\"\n+3, 40., \"b\"\n",
        ),
        ("title.csv", b"Survey, 2026\n\nx,y,kind\n1.5,-2,b\n0,0.25,a\n3,40,b\n"),
        ("sheet.csv", b",Survey,,,\n,,,,\n,x,y,kind,\n,1.5,-2,b,\n,0,0.25,a,\n,3,40,b,\n"),
        ("pandas.csv", b",x,y,kind\n0,1.5,-2,b\n1,0,0.25,a\n2,3,40,b\n"),
        ("r.tsv", b"x\ty\tkind\n1\t1.5\t-2\tb\n2\t0\t0.25\ta\n3\t3\t40\tb\n"),
        ("numbered.csv", b"0,1,2\n1.5,-2,b\n0,0.25,a\n3,40,b\n"),
        ("quoted.csv", b"x,y,kind\n\"1,5\",-2,b\n0,\"0,25\",a\n3,40,b\n"),
        ("tabs.tsv", b"1.5\t-2\tb\n0\t0.25\ta\n3\t40\tb\n"),
        ("unicode.tsv", &utf16),
    ];
    for (name, content) in files {
        println!("{name}");
        assert_same(
            Reader::classes().read(folder.file(name, content)),
            Dataset::classes(clean(), ["b", "a", "b"]),
        );
    }
}

#[test]
fn columns_are_chosen_by_name_or_number() {
    let folder = Folder::new();
    let path = folder
        .file("t.csv", "Kind,note,x,w,y\nb,hi,1.5,1,-2\na,,0,2,0.25\nb,so,NA,1,7\nb,ok,3,0.5,40\n");
    let wanted = || Dataset::classes(clean(), ["b", "a", "b"])?.weighted(&[1.0, 2.0, 0.5]);
    let by_name = Reader::classes().label("kind").drop("note").weight("w").skip_missing(true);
    assert_same(by_name.read(&path), wanted());
    assert_same(
        Reader::classes().label("1").drop("2").weight("4").skip_missing(true).read(&path),
        wanted(),
    );
    assert_names(
        by_name.clone().skip_missing(false).read(&path),
        &["t.csv, line 4", "\"x\"", "--skip-missing"],
    );
    assert_names(Reader::classes().label("kind").read(&path), &["line 2", "\"note\"", "--drop"]);
    assert_names(Reader::classes().label("sort").read(&path), &["sort", "Kind"]);

    let model = train(by_name.read(&path));
    for content in [
        "y,extra,X\n-2,a,1.5\n0.25,b,0\n40,c,3\n",
        "1.5,-2\n0,0.25\n3,40\n",
        "?,a,1.5,1,-2\n?,b,0,1,0.25\n?,c,3,1,40\n",
    ] {
        assert_eq!(
            Reader::classes()
                .read_features(folder.file("new.csv", content), &model)
                .unwrap()
                .to_dense()
                .unwrap(),
            clean()
        );
    }
    assert_names(
        Reader::classes().read_features(folder.file("new.csv", "x,z\n1,2\n"), &model),
        &["lacks", "\"y\""],
    );

    let two = folder.file("two.csv", "a,b,x\n1.5,-2,1\n0,0.25,2\n3,40,4\n");
    assert_same(
        Reader::values().label("a").label("b").read(two),
        Dataset::values(array![[1.0], [2.0], [4.0]], clean()),
    );
}

#[test]
fn numbers_as_column_names_are_a_header() {
    let folder = Folder::new();
    let rows = "1.5,-2,b\n0,0.25,a\n3,40,b\n".repeat(3);
    let read =
        |reader: Reader, head: &str| reader.read(folder.file("t.csv", format!("{head}{rows}")));
    for head in ["400,410,class\n", "0,1,label\n"] {
        assert_same(read(Reader::classes(), head), read(Reader::classes(), ""));
        assert_eq!(read(Reader::classes().header(false), head).unwrap().rows(), 10);
    }
    assert_same(read(Reader::classes().header(true), "7,3,a\n"), read(Reader::classes(), ""));
}

#[test]
fn named_columns_override_the_training_layout() {
    let folder = Folder::new();
    let model = train(Reader::classes().read(folder.file("t.csv", "1.5,-2,1\n0,0.25,0\n")));
    let moved = folder.file("new.csv", "1,1.5,-2\n0,0,0.25\n1,3,40\n");
    for reader in [Reader::classes().label("1"), Reader::classes().drop("1")] {
        assert_eq!(reader.read_features(&moved, &model).unwrap().to_dense().unwrap(), clean());
    }
}

#[test]
fn libsvm_takes_comments_any_order_and_either_base() {
    let (folder, reader) = (Folder::new(), Reader::classes());
    let read = |content: &str| reader.read(folder.file("data.gz", content));
    assert_same(
        read("# note\r\n1 qid:9 2:0.25 # 7:7\r\n0 qid:9 1:3\r\n"),
        Dataset::classes(array![[0.0, 0.25], [3.0, 0.0]], [1, 0]),
    );
    let wanted = || {
        Dataset::classes(
            array![[0.0, 6.0, 0.0, 1.0], [0.0, 0.0, 0.0, 0.0], [5.0, 0.0, 0.0, 0.0]],
            ["+1", "-1", "1"],
        )
    };
    assert_same(read("+1 4:1 2:6\n-1\n\n1.0\t1:5\n"), wanted());
    assert_same(read("+1 3:1 1:6\n-1\n1 0:5"), wanted());

    let from_zero = train(read("+1 3:1 1:6\n-1\n1 0:5"));
    let features =
        reader.read_features(folder.file("new", "1:2\n7 3:4 9:9\n"), &from_zero).unwrap();
    assert_eq!(features.to_dense().unwrap(), array![[0.0, 2.0, 0.0, 0.0], [0.0, 0.0, 0.0, 4.0]]);
    assert_names(
        reader.read_features(folder.file("new", "1 0:2\n"), &train(read("1 1:1\n2 2:1"))),
        &["line 1", "index 0"],
    );
}

#[test]
fn npz_takes_any_number_type_and_either_order() {
    let path = tempfile::Builder::new().suffix(".npz").tempfile().unwrap().into_temp_path();
    let mut fortran = Array2::zeros((3, 2).f());
    fortran.assign(&clean().mapv(f64::from));
    let mut npz = ndarray_npy::NpzWriter::new_compressed(std::fs::File::create(&path).unwrap());
    npz.add_array("X", &fortran).unwrap();
    npz.add_array("y", &array![7_i64, -1, 7]).unwrap();
    npz.finish().unwrap();
    assert_same(Reader::classes().read(&path), Dataset::classes(clean(), [7, -1, 7]));
    assert_same(Reader::values().read(&path), Dataset::values(clean(), array![7.0, -1.0, 7.0]));
    let folder = Folder::new();
    let bytes = std::fs::read(&path).unwrap();
    assert_same(
        Reader::classes().read(folder.file("a.npz.gz", &bytes)),
        Dataset::classes(clean(), [7, -1, 7]),
    );
    assert_names(
        Reader::classes().read(folder.file("cut.npz", &bytes[..99])),
        &["cut.npz", "not a whole"],
    );
}

#[test]
fn idx_images_find_their_labels() {
    let folder = Folder::new();
    let images = [0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0, 255, 51, 102];
    let path = folder.file("t-images-idx3-ubyte.gz", images);
    assert_names(Reader::classes().read(&path), &["t-labels-idx1-ubyte.gz"]);
    folder.file("t-labels-idx1-ubyte", [0, 0, 8, 1, 0, 0, 0, 2, 9, 4]);
    assert_same(
        Reader::classes().read(&path),
        Dataset::classes(array![[0.0, 1.0], [0.2, 0.4]], [9, 4]),
    );
    assert_names(
        Reader::classes().read(folder.file("t-images-idx3-ubyte", &images[..19])),
        &["cut short"],
    );
}

#[test]
fn bad_files_are_named_with_their_line() {
    let folder = Folder::new();
    let measurements: String = (0..30).map(|row| format!("{row},{row}.5\n")).collect();
    let cases: [(&str, &[u8], &str); 18] = [
        ("a.csv", b"", "a.csv: the file is empty"),
        ("a.csv", b"x,y\n", "no rows"),
        ("a.csv", b"1,2,a\r\n\r\n3,4,b\r\n5,6\r\n7,8,a\r\n", "line 4: the row has 2 cells"),
        ("a.csv", b"1,2,a\n3,4,b\n5,6,a\n7,8,9,a", "line 4: the row has 4 cells"),
        ("a.csv", b"1,2,a\n\n\n3,1e39,b\n", "line 4: column 2: \"1e39\" is not finite"),
        ("a.csv", b"1,2,a\n3,4,a\n", "two classes"),
        ("a.csv", b"1,2,a\n3,4,\xe9\n", "line 2: the text is not UTF-8"),
        ("a.tsv", b"1,200\ta\n3\tb\n", "decimals or thousands"),
        ("a.csv", b"1,5;a\n1.200;b\n", "line 2 has a number with a point"),
        ("a.csv", measurements.as_bytes(), "--loss square"),
        ("a.csv", b"1,2,a\n3,4,b\n5,6,\"a\n7,8,b\n9,1,a\n", "line 3: a quote opens"),
        ("a.csv", b"1,2,a\n3,4,b\n3,4,b\n5,\"6,a\n7,8,b", "line 4: a quote opens"),
        ("a", b"1 1:1\r2 1:2\r", "bare CR"),
        ("a.txt", b"1,2,a\n", ".csv"),
        ("a", b"1 4:1 2:6\n-1 3:1 3:2\n", "line 2: index 3 is given twice"),
        ("a", b"1 1:nan\n", "line 1: at index 1"),
        ("a", b"1 1:1\n2 4000000000:1\n", "limit"),
        ("a", b"1\n2\n", "no features"),
    ];
    for (name, content, cause) in cases {
        assert!(
            assert_names(Reader::classes().read(folder.file(name, content)), &[name, cause])
                .is_bad_input()
        );
    }
    let whole = std::fs::read(folder.file("a.gz", "1 1:1\n2 1:2\n".repeat(99))).unwrap();
    assert_names(
        Reader::classes().read(folder.file("cut", &whole[..whole.len() - 9])),
        &["cut short"],
    );
}

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/mlp-1.safetensors")
}

#[test]
fn a_stored_model_opens_whole_and_saves_to_the_same_bytes() {
    let (model, folder) = (Model::load(fixture()).unwrap(), Folder::new());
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
    assert_eq!(std::fs::read(copy).unwrap(), std::fs::read(fixture()).unwrap());
}

#[test]
fn a_newer_cut_or_foreign_model_is_refused() {
    let (bytes, folder) = (std::fs::read(fixture()).unwrap(), Folder::new());
    let changed = |from: &str, to: &str| {
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        folder.file("model", [&bytes[..at], to.as_bytes(), &bytes[at + to.len()..]].concat())
    };
    assert_names(
        Model::load(changed(r#""format_version":"1""#, r#""format_version":"9""#)),
        &["format_version is 9"],
    );
    assert_names(Model::load(changed("tanh", "sinh")), &["sinh"]);
    assert_names(Model::load(changed("2.bias", "3.bias")), &["2.weight"]);
    assert_names(Model::load(folder.file("model", &bytes[..bytes.len() - 4])), &["not a whole"]);
    assert_names(
        Model::load(fixture().with_file_name("optimizer-1.safetensors")),
        &["\"optimizer\""],
    );
}
