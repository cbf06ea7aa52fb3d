//! NumPy's, SciPy's and IDX arrays.

use std::io::{Cursor, Write};

use gradwell::Dataset;
use gradwell::files::Reader;
use gradwell::ndarray::{Array2, ShapeBuilder, array};

use super::{Folder, assert_same, clean};
use crate::close::assert_names;

/// An array in C order, as NumPy's description of the format lays it out.
pub fn npy(descriptor: &str, shape: &[usize], data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let shape: String = shape.iter().map(|side| format!("{side},")).collect();
    let header =
        format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({shape}), }}\n");
    let start = [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()];
    start.concat().into_iter().chain(data).collect()
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in arrays {
        zip.start_file(format!("{name}.npy"), stored).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn whole(values: &[i64]) -> Vec<u8> {
    npy("<i8", &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()))
}

pub fn floats(shape: &[usize], values: &[f32]) -> Vec<u8> {
    npy("<f4", shape, values.iter().flat_map(|value| value.to_le_bytes()))
}

pub fn sparse(format: &str, shape: [i64; 2], data: Vec<u8>, indices: &[(&str, &[i64])]) -> Vec<u8> {
    let mut arrays =
        vec![("format", npy("|S3", &[], format.bytes())), ("shape", whole(&shape)), ("data", data)];
    arrays.extend(indices.iter().map(|&(name, values)| (name, whole(values))));
    npz(&arrays)
}

#[test]
fn npz_takes_either_order() {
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
        &["cut.npz", "cut short"],
    );
}

#[test]
fn arrays_take_any_number_type_and_text_labels() {
    let (folder, counts) = (Folder::new(), [1_u8, 0, 2, 4]);
    macro_rules! typed {
        ($($descriptor:literal $type:ty, $to:ident;)*) => {
            [$(npy($descriptor, &[2, 2], counts.iter().flat_map(|&count| <$type>::from(count).$to()))),*]
        };
    }
    let matrices = typed! {
        "|u1" u8, to_le_bytes; "<i2" i16, to_le_bytes; ">u2" u16, to_be_bytes; "<i4" i32, to_le_bytes;
        ">i8" i64, to_be_bytes; "<u8" u64, to_le_bytes; "<f2" half::f16, to_le_bytes;
        ">f4" f32, to_be_bytes; "<f8" f64, to_le_bytes;
    };
    let wanted = |labels| Dataset::classes(array![[1.0, 0.0], [2.0, 4.0]], labels);
    for x in &matrices {
        let file = npz(&[("x", x.clone()), ("y", npy("|b1", &[2, 1], [1, 0]))]);
        assert_same(Reader::classes().read(folder.file("A.NPZ", file)), wanted(["1", "0"]));
    }
    let unicode = npy("<U2", &[2], "né\u{3b1}\0".chars().flat_map(|c| u32::from(c).to_le_bytes()));
    let identifiers = whole(&[(1 << 60) + 1, 7]);
    let texts = [
        (unicode, ["né", "\u{3b1}"]),
        (npy("|S3", &[2], *b"no\0yes"), ["no", "yes"]),
        (identifiers, ["1152921504606846977", "7"]),
    ];
    for (y, labels) in texts {
        let x = folder.file("x.npy", &matrices[0]);
        let reader = Reader::classes().labels_of(&x, folder.file("y.npy", y));
        assert_same(reader.read(x), wanted(labels));
    }
}

#[test]
fn every_sparse_format_of_scipy_gives_the_same_rows() {
    let folder = Folder::new();
    let x = array![[1.0, 0.0, 2.0, 0.0], [0.0, 0.0, 0.0, 3.0]];
    let list = |values: &[f32]| floats(&[values.len()], values);
    let files = [
        // Out of order, with a stored zero and an index that repeats.
        sparse(
            "csr",
            [2, 4],
            list(&[2.0, 1.0, 1.0, 0.0, 2.0]),
            &[("indptr", &[0, 2, 5]), ("indices", &[2, 0, 3, 1, 3])],
        ),
        sparse(
            "csc",
            [2, 4],
            list(&[1.0, 2.0, 3.0]),
            &[("indptr", &[0, 1, 1, 2, 3]), ("indices", &[0, 0, 1])],
        ),
        sparse("coo", [2, 4], list(&[3.0, 2.0, 1.0]), &[("row", &[1, 0, 0]), ("col", &[3, 2, 0])]),
        sparse(
            "bsr",
            [2, 4],
            floats(&[2, 2, 2], &[1.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 3.0]),
            &[("indptr", &[0, 2]), ("indices", &[0, 1])],
        ),
        sparse(
            "dia",
            [2, 4],
            floats(&[2, 4], &[1.0, 0.0, 9.0, 9.0, 9.0, 9.0, 2.0, 3.0]),
            &[("offsets", &[0, 2])],
        ),
    ];
    let y = folder.file("y.npy", whole(&[1, -1]));
    for file in files {
        let path = folder.file("x.npz", file);
        assert_same(
            Reader::classes().labels_of(&path, &y).read(&path),
            Dataset::classes(x.view(), [1, -1]),
        );
        assert_names(Reader::classes().read(path), &["x.npz", "--labels"]);
    }
}

#[test]
fn unfit_arrays_are_named() {
    let folder = Folder::new();
    let dense = |x| npz(&[("X", x), ("y", whole(&[0, 1]))]);
    let csr = |starts, indices| {
        sparse("csr", [2, 4], floats(&[1], &[1.0]), &[("indptr", starts), ("indices", indices)])
    };
    let cases = [
        (dense(floats(&[2], &[1.0; 2])), "rows by features"),
        (dense(floats(&[3, 1], &[1.0; 3])), "each of 3 rows"),
        (dense(floats(&[2, 1], &[1.0, f32::NAN])), "row 1 (counting from 0) is NaN"),
        (
            dense(npy("<f8", &[2, 1], [1.0, 1e39].into_iter().flat_map(f64::to_le_bytes))),
            "inf as an f32",
        ),
        (dense(npy("|O", &[2, 1], [])), "astype"),
        (dense(floats(&[2, 1_000_000], &[])), "cut short"),
        (dense(floats(&[2, 99_999_999_999], &[])), "limit"),
        (npz(&[("arr_0", whole(&[1]))]), "no array X, but \"arr_0\""),
        (csr(&[0, 1, 1], &[4]), "index below 4"),
        (csr(&[0, 1, 0], &[0]), "do not fit together"),
        (sparse("csr", [2, 99_999_999_999], floats(&[0], &[]), &[]), "limit"),
    ];
    let y = folder.file("y.npy", whole(&[1, -1]));
    for (file, cause) in cases {
        let path = folder.file("x.npz", file);
        let fault =
            assert_names(Reader::classes().labels_of(&path, &y).read(&path), &[".np", cause]);
        assert!(fault.is_bad_input());
    }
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
