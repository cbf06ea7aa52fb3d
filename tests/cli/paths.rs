//! `path`, and the flags of the losses and penalty factors.

use serde_json::{Value, json};

use crate::Shell;

/// Claims depend on age and region, and not on `noise`.
fn shell() -> Shell {
    let shell = Shell::new();
    let row = |i: i32| {
        let (age, region, exposure) = (f64::from(i % 13) / 4.0, i % 3, f64::from(i % 5) / 4.0);
        let mean = (0.5 * age + f64::from(region == 1) + exposure).exp();
        let claims = (mean * f64::from(i * i % 17) / 8.0).floor();
        format!(
            "{age},{},{},{exposure},{claims}",
            ["north", "south", "<west>"][region as usize],
            i * i * i % 7
        )
    };
    shell.write_table("claims.csv", "age,region,noise,log_years,claims", (0..150).map(row));
    shell
}

fn numbers(report: &Value, field: &str) -> Vec<f64> {
    report["path"].as_array().unwrap().iter().map(|point| point[field].as_f64().unwrap()).collect()
}

fn coefficient(shell: &Shell, model: &str, name: &str) -> f64 {
    let report = shell.json(&format!("inspect {model}"));
    let found =
        report["coefficients"].as_array().unwrap().iter().find(|entry| entry["name"] == name);
    found.map_or(0.0, |entry| entry["value"].as_f64().unwrap())
}

#[test]
fn a_path_is_cross_validated_plotted_and_saved() {
    let shell = shell();
    let (problem, path) = ("claims.csv --loss poisson --offset LOG_YEARS", "--points 20 --cv 5");
    let report = shell.json(&format!(
        "path {problem} {path} --device gpu --out best --plot path.svg --test claims.csv"
    ));
    let (l1s, losses) = (numbers(&report, "l1"), numbers(&report, "cv_loss"));
    let best = (0..20).min_by(|&a, &b| losses[a].total_cmp(&losses[b])).unwrap();
    assert_eq!((&report["best_l1"], &report["converged"]), (&json!(l1s[best]), &json!(true)));
    assert!(
        l1s.is_sorted_by(|a, b| a > b) && numbers(&report, "gap").iter().all(|&gap| gap <= 1e-5)
    );
    assert!(numbers(&report, "nonzeros")[0] == 0.0 && report["test_r2"].as_f64().unwrap() > 0.3);

    let alone = shell.json(&format!("train linear {problem} --l1 {} --out alone", l1s[best]));
    assert!(
        (alone["objective"].as_f64().unwrap() / numbers(&report, "objective")[best] - 1.0).abs()
            < 2e-5
    );
    shell.ok(&format!("path {problem} {path} --one-standard-error --out simplest"));
    let [best, alone, simplest] =
        ["best", "alone", "simplest"].map(|model| coefficient(&shell, model, "age"));
    assert!((best - alone).abs() < 1e-3 && 0.0 < simplest && simplest < best - 0.01);
    assert_eq!(coefficient(&shell, "best", "log_years"), 1.0);

    let plot = String::from_utf8(shell.read("path.svg").unwrap()).unwrap();
    assert!(
        plot.contains("cross-validation")
            && plot.contains("region=south")
            && !plot.contains("<west>")
    );
}

#[test]
fn a_path_without_folds_has_no_best_point_and_one_may_run_over_l2() {
    let shell = shell();
    let report = shell.json("path claims.csv --loss square --points 3 --l2 0.5");
    assert_eq!((&report["best_l1"], &report["path"][0]["cv_loss"]), (&json!(null), &json!(null)));
    assert_eq!(numbers(&report, "l2"), [0.5; 3]);
    let report = shell.json("path claims.csv --loss square --points 6 --over l2 --cv 3");
    assert!(numbers(&report, "l2").contains(&report["best_l2"].as_f64().unwrap()));
    let text = shell.ok("path claims.csv --loss square --cv 3");
    assert!(
        text.contains("100 points and 3 folds")
            && text.contains("best")
            && text.lines().count() < 45,
        "{text}"
    );
}

/// A fold that holds out the far value must impute as if there were none.
#[test]
fn a_fold_imputes_as_a_fit_to_its_rows_alone_does() {
    let shell = Shell::new();
    let rows = [("1", 1.0), ("2", 2.5), ("3", 3.0), ("", 2.0), ("", 1.0), ("4", 3.5), ("30", 9.0)];
    let write = |name: &str, is_kept: &dyn Fn(usize) -> bool| {
        let kept = (0..7).filter(|&at| is_kept(at));
        shell.write_table(
            name,
            "x,z,y",
            kept.map(|at| format!("{},{},{}", rows[at].0, at % 2, rows[at].1)),
        );
    };
    write("all.csv", &|_| true);
    let report = shell.json("path all.csv --loss square --points 2 --min-ratio 0.02 --cv 7");
    let held_out_loss = |row: usize| {
        write("rest.csv", &|at| at != row);
        write("row.csv", &|at| at == row);
        shell.ok(&format!(
            "train linear rest.csv --loss square --l1 {} --out model",
            numbers(&report, "l1")[1]
        ));
        0.5 * (shell.json("predict model row.csv")["scores"][0][0].as_f64().unwrap() - rows[row].1)
            .powi(2)
    };
    let wanted = (0..7).map(held_out_loss).sum::<f64>() / 7.0;
    assert!((numbers(&report, "cv_loss")[1] / wanted - 1.0).abs() < 1e-4, "{report}: {wanted}");
}

#[test]
fn factors_come_from_flags_or_a_file_and_weights_may_be_kept_non_negative() {
    let shell = shell();
    let fit = |flags: &str| {
        shell.json(&format!("train linear claims.csv --loss square --out model {flags}"))
    };
    let by_flags = fit("--l1 50 --penalty-factor noise=0 --penalty-factor region=2");
    assert!(
        coefficient(&shell, "model", "noise") != 0.0 && coefficient(&shell, "model", "age") == 0.0
    );
    for file in ["1\n2\n2\n2\n0\n1\n", "factor\r\n\r\n1;2;2;2;0;1\r\n"] {
        shell.write("factors.txt", file);
        assert_eq!(
            fit("--l1 50 --penalty-factors factors.txt")["objective"],
            by_flags["objective"]
        );
    }
    fit("--non-negative");
    assert_eq!(coefficient(&shell, "model", "region=north"), 0.0);
    let objective = |flags: &str| fit(flags)["objective"].as_f64().unwrap();
    assert_eq!(objective("--non-negative"), objective("--lower 0"));
}

#[test]
fn bad_input_is_refused_by_its_place() {
    let shell = shell();
    shell.write("negative.csv", "x,y\n1,2\n\n2,0\n3,-1\n");
    shell.write("negative.svm", "2 1:1\n-1 1:2\n");
    shell.write("factors.txt", "1\n-2\n");
    for (arguments, cause) in [
        ("train linear negative.csv --loss poisson", "negative.csv, line 5"),
        ("path negative.csv --loss gamma", "negative.csv, line 4"),
        ("train linear negative.svm --loss poisson", "negative.svm, line 2"),
        (
            "train linear claims.csv --loss square --penalty-factors factors.txt",
            "factors.txt, line 2",
        ),
        ("train linear claims.csv --loss square --penalty-factor height=1", "height"),
        ("train linear claims.csv --loss poisson --offset region", "region"),
        ("train linear claims.csv --loss quantile --quantile 90", "quantile"),
        ("path claims.csv --loss square --cv 1", "folds"),
        ("path claims.csv --loss square --out model", "--cv"),
        ("path claims.csv --loss square --l1 0.1", "its own values"),
        ("path claims.csv --loss square --cv 2 --out claims.csv", "claims.csv"),
    ] {
        shell.fails(arguments, 2, cause);
    }
}
