//! `auto` on real data, against minima that were certified in `f64`.

use std::io::Read;
use std::path::{Path, PathBuf};

use gradwell::files::{Reader, read_groups};
use gradwell::{Dataset, Device, Loss, Solver};
use serde_json::Value;

use super::reference::Reference;
use crate::real_data::data;
use crate::rig::DEVICES;

const FASHION: &str = "/usr/share/datasets/fashion-mnist";

fn bytes(path: &Path) -> Vec<u8> {
    let (raw, mut unzipped) = (std::fs::read(path).unwrap(), Vec::new());
    flate2::read::GzDecoder::new(&raw[..])
        .read_to_end(&mut unzipped)
        .map_or(raw.clone(), |_| unzipped)
}

/// A table or LIBSVM text, read here and in `f64`.
fn parse(path: &Path, loss: Loss) -> Reference {
    let (text, mut rows, mut labels) =
        (String::from_utf8(bytes(path)).unwrap(), Vec::new(), Vec::new());
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('"')) {
        let mut cells: Vec<_> = line.split([',', ';']).collect();
        if cells.len() > 1 {
            labels.push(cells.pop().unwrap());
            rows.push(cells.iter().map(|cell| cell.parse().unwrap()).enumerate().collect());
        } else {
            labels.extend(line.split_whitespace().next());
            let pairs = line.split_whitespace().filter_map(|pair| pair.split_once(':'));
            rows.push(
                pairs
                    .map(|(index, value)| {
                        (index.parse::<usize>().unwrap() - 1, value.parse().unwrap())
                    })
                    .collect(),
            );
        }
    }
    let mut names = labels.clone();
    names.sort_by(|a, b| {
        a.parse::<f64>().ok().zip(b.parse().ok()).map_or(a.cmp(b), |(a, b)| a.total_cmp(&b))
    });
    names.dedup();
    let target = |label: &&str| {
        if loss.takes_classes() {
            names.iter().position(|name| name == label).unwrap() as f64
        } else {
            label.parse().unwrap()
        }
    };
    Reference::new(rows, labels.iter().map(target).collect(), loss)
}

/// Classes 5 to 9 against the rest.
fn fashion() -> (Reference, Dataset) {
    let [images, labels] = ["images-idx3", "labels-idx1"]
        .map(|part| bytes(&PathBuf::from(format!("{FASHION}/train-{part}-ubyte.gz"))));
    let row = |image: &[u8]| {
        image
            .iter()
            .map(|&pixel| f64::from(pixel) / 255.0)
            .enumerate()
            .filter(|entry| entry.1 > 0.0)
            .collect()
    };
    let reference = Reference::new(
        images[16..].chunks(784).map(row).collect(),
        labels[8..].iter().map(|&class| f64::from(class > 4)).collect(),
        Loss::Logistic,
    );
    let data = reference.dataset(false);
    (reference, data)
}

/// Solves the cases that have no overlapping term, and are or are not `large`.
fn solve(devices: &[Device], large: bool) -> usize {
    let cases: Vec<Value> = serde_json::from_slice(&bytes(&data("optima.json"))).unwrap();
    let wanted = |case: &&Value| {
        let id = case["id"].as_str().unwrap();
        (case["extra"].is_null() || id.contains("groups"))
            && (id.starts_with("fashion") || id.starts_with("news20")) == large
    };
    for case in cases.iter().filter(wanted) {
        let (loss, number) =
            (case["loss"].as_str().unwrap().parse::<Loss>().unwrap(), |key: &str| {
                case[key].as_f64().unwrap()
            });
        let (mut reference, set) = match case["data"].as_str().unwrap() {
            "fashion-mnist:train" => fashion(),
            name => (
                parse(&data(name), loss),
                if loss.takes_classes() { Reader::classes() } else { Reader::values() }
                    .read(data(name))
                    .unwrap(),
            ),
        };
        (reference.l2, reference.l1, reference.intercept) =
            (number("l2"), number("l1"), case["intercept"] == true);
        if let Some(file) = case["extra"]["file"].as_str() {
            reference.groups = (
                read_groups(data(file), set.features()).unwrap(),
                case["extra"]["lambda"].as_f64().unwrap(),
            );
        }
        for device in devices {
            let solution = reference.problem_on(&set).solve(device, Solver::auto()).unwrap();
            let (report, excess) = (
                solution.report(),
                reference.objective(solution.model()) / number("objective") - 1.0,
            );
            println!(
                "{} on {}: {} passes, {:.3} s, excess {excess:.1e}, gap {:.1e}",
                case["id"],
                device.info().backend(),
                report.epochs(),
                report.seconds(),
                solution.gap().unwrap()
            );
            reference.assert_solved(&solution, number("objective"));
            assert!((-1e-12..=solution.tolerance()).contains(&excess));
        }
    }
    cases.iter().filter(wanted).count()
}

#[test]
#[ignore = "needs GRADWELL_DATA"]
fn data_auto_reaches_the_known_optima() {
    assert_eq!(solve(&*DEVICES, false), 19);
}

#[test]
#[ignore = "needs GRADWELL_DATA and Fashion-MNIST, and takes minutes on a software adapter"]
fn large_auto_reaches_the_known_optima() {
    assert_eq!(solve(&*DEVICES, true), 2);
}
