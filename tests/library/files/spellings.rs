//! Random data, spelled in random ways, reads back as it was.

use gradwell::files::Reader;
use gradwell::ndarray::Array2;
use gradwell::{Dataset, Device, Mlp, Model};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::{Folder, assert_same, train};

/// The first value shows its mark to be decimal, and the corners show a LIBSVM file's base and width.
fn sample(random: &mut Random) -> (Array2<f32>, Vec<&'static str>) {
    let (shape, density) =
        ((random.random_range(3..40), random.random_range(2..12)), random.random());
    let mut x = Array2::from_shape_simple_fn(shape, || match random.random_bool(density) {
        true => random.random_range(-9.0..9.0) * 0.1_f32.powi(random.random_range(0..6)),
        false => 0.0,
    });
    (x[[0, 0]], x[[1, shape.1 - 1]]) = (0.5, -1.0);
    let names = [["-1", "1"], ["no", "yes"], ["C", "C#"], ["3", "10"]].choose(random).unwrap();
    (x, (0..shape.0).map(|row| names[row % 2]).collect())
}

fn spell(value: f32, random: &mut Random) -> String {
    match random.random_range(0..4) {
        0 => format!("{value:e}"),
        1 => format!("{value:+E}"),
        2 => format!("{:.18e}", f64::from(value)),
        _ => value.to_string(),
    }
}

/// With any line break, empty lines here and there, and perhaps a byte-order mark.
fn join(lines: Vec<String>, random: &mut Random) -> String {
    let end = ["\n", "\r\n", "\r"].choose(random).unwrap();
    let start = if random.random() { "\u{feff}" } else { "" }.to_owned();
    lines.iter().fold(start, |text, line| {
        text + line + &end.repeat(1 + usize::from(random.random_bool(0.1)))
    })
}

fn table(x: &Array2<f32>, labels: &[&str], random: &mut Random) -> String {
    let &(separator, mark) =
        [(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ",")].choose(random).unwrap();
    let &(left, right) =
        [("", ""), ("\"", "\""), (" ", "  "), (" \"", "\"")].choose(random).unwrap();
    let row = |cells: Vec<String>| {
        Vec::from_iter(cells.iter().map(|cell| [left, cell, right].concat())).join(separator)
    };
    let mut lines = Vec::from_iter(random.random_bool(0.3).then(|| "Measured in May".to_owned()));
    lines.extend(
        random.random_bool(0.5).then(|| row((0..=x.ncols()).map(|at| format!("c{at}")).collect())),
    );
    for (values, &label) in x.outer_iter().zip(labels) {
        let cells = values.iter().map(|&value| spell(value, random).replace('.', mark));
        lines.push(row(cells.chain([label.into()]).collect()));
        lines.extend(random.random_bool(0.05).then(|| separator.repeat(x.ncols())));
    }
    join(lines, random)
}

fn libsvm(x: &Array2<f32>, labels: &[&str], base: usize, random: &mut Random) -> String {
    let line = |(values, label): (gradwell::ndarray::ArrayView1<'_, f32>, &&str)| {
        let mut words = Vec::new();
        for (index, &value) in (base..).zip(values) {
            let is_written = value != 0.0 || random.random_bool(0.1);
            words.extend(is_written.then(|| format!("{index}:{}", spell(value, random))));
        }
        if random.random_bool(0.2) {
            words.shuffle(random);
        }
        let [query, comment] =
            ["qid:3 ", " # 9:9"].map(|text| if random.random() { text } else { "" });
        format!("{label} {query}{}{comment}", words.join([" ", "\t", "  "].choose(random).unwrap()))
    };
    join(x.outer_iter().zip(labels).map(line).collect(), random)
}

#[test]
fn any_spelling_gives_the_same_bits() {
    let (folder, reader) = (Folder::new(), Reader::classes());
    for seed in 0..300 {
        let random = &mut Random::seed_from_u64(seed);
        let (x, labels) = sample(random);
        let texts = [
            ("a.csv", table(&x, &labels, random)),
            ("a", libsvm(&x, &labels, seed as usize % 2, random)),
        ];
        for (name, text) in texts {
            println!("{text:?}");
            let path = folder.file(name, text);
            assert_same(reader.read(&path), Dataset::classes(x.view(), &labels));
            let features = reader.read_features(&path, &train(reader.read(&path))).unwrap();
            assert_eq!(features.to_dense().unwrap(), x);
        }
    }
}

#[test]
fn a_later_libsvm_file_of_any_width_is_cut_or_filled_to_the_models() {
    let (folder, reader) = (Folder::new(), Reader::classes());
    let model = train(reader.read(folder.file("a", "1 1:1\n2 6:1\n")));
    for seed in 0..300 {
        let random = &mut Random::seed_from_u64(seed);
        let (x, labels) = sample(random);
        let path = folder.file("a", libsvm(&x, &labels, 1, random));
        let wanted = Array2::from_shape_fn((x.nrows(), 6), |at| x.get(at).copied().unwrap_or(0.0));
        assert_eq!(reader.read_features(path, &model).unwrap().to_dense().unwrap(), wanted);
    }
}

#[test]
fn any_model_opens_as_it_was_saved() {
    let path = Folder::new();
    let path = path.file("model", "");
    for seed in 0..40 {
        let random = &mut Random::seed_from_u64(seed);
        let x = sample(random).0;
        let names = [(); 2].map(|()| {
            String::from_iter((0..5).map(|_| random.random::<char>()).chain(['"', '\n', '\\']))
        });
        let data = Dataset::classes(x.view(), names.iter().cycle().take(x.nrows())).unwrap();
        let hidden: Vec<_> = (0..seed % 8).map(|_| random.random_range(1..6)).collect();
        let saved = Mlp::new(&hidden).epochs(1).train(&Device::cpu(), &data).unwrap().into_model();
        saved.save(&path).unwrap();
        let opened = Model::load(&path).unwrap();
        assert_eq!((opened.weights(), opened.labels()), (saved.weights(), saved.labels()));
    }
}
