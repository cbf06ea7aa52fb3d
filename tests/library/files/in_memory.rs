//! Files that are given as bytes, and a first look at a table.

use gradwell::files::Reader;
use gradwell::ndarray::array;
use gradwell::{Device, Problem, Solver};
use ndarray_npy::NpzWriter;

use super::{Folder, assert_same, clean};
use crate::close::assert_names;

#[test]
fn bytes_are_read_as_the_file_of_that_name_is() {
    let mut npz = NpzWriter::new(std::io::Cursor::new(Vec::new()));
    npz.add_array("X", &clean()).unwrap();
    npz.add_array("y", &array![1, 0, 1]).unwrap();
    let files: [(&str, Vec<u8>); 4] = [
        ("table.csv", "x;y;kind\n1,5;2;a\n0;1;b\n3;4;a\n".into()),
        ("table.csv.gz", "1,2,a\n0,1,b\n3,4,a\n".into()),
        ("rows", "1 1:2 3:1\n-1 2:5\n".into()),
        ("arrays.npz", npz.finish().unwrap().into_inner()),
    ];
    let folder = Folder::new();
    for (name, contents) in files {
        let path = folder.file(name, contents);
        let reader = Reader::classes().in_memory(name, std::fs::read(&path).unwrap());
        assert_same(reader.read(name), Reader::classes().read(path));
    }
    let ragged = Reader::classes().in_memory("t.csv", "a,b,c\n1,2,x\n3,y\n4,5,z\n");
    assert_names(ragged.read("t.csv"), &["t.csv, line 3"]);
}

#[test]
fn a_preview_has_the_columns_below_a_title_and_beside_row_names() {
    let reader = Reader::classes()
        .in_memory("t.csv", "Harvest\n\n;kg;fruit\nr1;1,5;fig\nr2;;pear\nr3;2;fig\n")
        .in_memory("bare.csv", "1,2\n3,4\n")
        .in_memory("rows", "1 1:2\n");
    let columns = reader.preview("t.csv").unwrap();
    let found = columns.iter().map(|c| (c.number, c.name.as_deref(), c.cells.join("|"), c.numeric));
    assert_eq!(
        Vec::from_iter(found),
        [(2, Some("kg"), "1,5||2".into(), true), (3, Some("fruit"), "fig|pear|fig".into(), false)]
    );
    assert_eq!(reader.preview("bare.csv").unwrap()[1].name, None);
    assert_names(reader.preview("rows"), &["not a table"]);
}

#[test]
fn a_models_test_set_has_its_target_and_its_columns_by_name() {
    let reader = Reader::classes()
        .in_memory("train.csv", "kind,x,y\na,1,9\nb,9,2\na,2,7\nb,8,1\n")
        .in_memory("test.csv", "y,kind,x\n8,a,1\n9,a,3\n");
    let (data, device) = (reader.clone().label("kind").read("train.csv").unwrap(), Device::cpu());
    let model = Problem::classifier(&data).solve(&device, Solver::auto()).unwrap().into_model();
    let test = reader.read_test("test.csv", &model).unwrap();
    assert_eq!(model.accuracy(&device, &test).unwrap(), 1.0);
}
