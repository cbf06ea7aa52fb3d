//! `train linear` and `compare`.

use serde_json::json;

use crate::Shell;

fn shell() -> Shell {
    let shell = Shell::new();
    let row = |i: i32| {
        format!(
            "{},{},{},{}\n",
            i % 7,
            (i * i) % 11,
            i % 3,
            if i % 7 + i % 4 > 4 { "yes" } else { "no" }
        )
    };
    shell.write("train.csv", &format!("a,b,c,kind\n{}", (0..80).map(row).collect::<String>()));
    shell
}

#[test]
fn train_linear_reports_its_certificate_and_saves_a_model_that_predicts() {
    let shell = shell();
    let report = shell
        .json("train linear train.csv --test train.csv --device gpu --out model --plot gap.svg");
    assert_eq!(
        [&report["solver"], &report["converged"], &report["rows"], &report["features"]],
        [&json!("lbfgs"), &json!(true), &json!(80), &json!(3)]
    );
    for field in [
        "epochs",
        "steps",
        "seconds",
        "dispatches",
        "submits",
        "readbacks",
        "objective",
        "gap",
        "test_accuracy",
    ] {
        assert!(report[field].as_f64().unwrap() > 0.0, "{field}");
    }
    shell.write("new.csv", "c,b,a\n0,0,6\n0,0,0\n");
    assert_eq!(shell.ok("predict model new.csv"), "yes\nno\n");
    assert!(!shell.ok("predict model new.csv --scores").contains(','));
    assert!(shell.read("gap.svg").unwrap().starts_with(b"<svg"));
    assert_eq!(shell.json("train linear train.csv --init model --tol 1e-4")["epochs"], 0);
    assert_eq!(shell.json("train linear train.csv --l2 0")["gap"], json!(null));
}

#[test]
fn each_flag_of_the_problem_changes_its_optimum() {
    let shell = shell();
    shell.write("groups", "# a and b\r\n1, 2\r\n\r\n3\r\n");
    shell.write("overlapping", "1 2\n1 3\n");
    shell.write("edges", "1 3 -2\n");
    let flags = [
        "",
        "--l2 0.1",
        "--l1 0.01",
        "--no-intercept",
        "--loss smoothed-hinge",
        "--loss softmax",
        "--groups groups --strength 0.02",
        "--groups overlapping --strength 0.02",
        "--graph edges --strength 0.02",
        "--tv --strength 0.02",
        "--upper 0.5",
        "--lower 0.5",
        "--class-weight balanced",
        "--class-weight no=3",
        "--drop a",
    ];
    let mut optima = flags.map(|flags| {
        let report = shell.json(&format!("train linear train.csv {flags}"));
        assert_eq!(report["converged"], true, "{flags}");
        report["objective"].as_f64().unwrap()
    });
    optima.sort_by(f64::total_cmp);
    assert!(optima.windows(2).all(|pair| pair[1] - pair[0] > 1e-5), "{optima:?}");
}

#[test]
fn a_graph_as_people_save_it_gives_the_same_model() {
    let shell = shell();
    let run = |flags: &str| {
        let report = shell.json(&format!("train linear train.csv --strength 0.02 {flags}"));
        assert!(
            report["primal_residual"].as_f64() < Some(1e-2)
                && report["dual_residual"].as_f64() > Some(0.0)
        );
        report["objective"].as_f64().unwrap()
    };
    let chain = run("--tv");
    assert_eq!([run("--tv --image 1x3"), run("--tv --image 3X1")], [chain; 2]);
    for text in [
        "2 1\n3 2",
        "\u{feff}Our graph\r\nfrom;to;weight\r\n2;1;1\r\n;;\r\n\"3\";\"2\";\r\n",
        "# edges\n2.000e+00 1.000e+00 1.000e+00\n3\t2 # the last\n",
        "2,1\r3,2\r1,3,0\r",
        ",from,to\n1,2,1\n2,3,2\n",
        "\"from\" \"to\"\n\"1\" 2 1\n\"2\" 3 2\n",
        "2 1 {}\n3 2 {}\n",
    ] {
        shell.write("edges", text);
        assert_eq!(run("--graph edges"), chain, "{text:?}");
    }
    for (flag, text, cause) in [
        ("--graph", "1,,2", "line 1"),
        ("--graph", "1 2\n0 1", "line 2: indices count from 1"),
        ("--groups", "1-2\n3", "line 1"),
        ("--groups", "1\n1\n2", "each feature's group"),
    ] {
        shell.write("odd", text);
        shell.fails(&format!("train linear train.csv --strength 1 {flag} odd"), 2, cause);
    }
    let table = shell.ok("compare train.csv --tv --strength 0.02");
    assert!(table.contains("multiplier") && table.matches("admm").count() == 9, "{table}");
}

#[test]
fn a_capped_run_warns_and_a_diverging_one_fails() {
    let shell = shell();
    let outcome = shell.run("train linear train.csv --solver saga --epochs 2 --out capped");
    assert!(
        outcome.code == 0
            && outcome.stderr.contains("not converged")
            && shell.read("capped").is_some()
    );
    shell.fails("train linear train.csv --solver sgd --lr 1e9 --out lost", 1, "diverged");
    assert_eq!(shell.read("lost"), None);
    shell.write("groups", "1 2\n4\n");
    shell.write("edges", "1 2\n\n4 1\n");
    shell.write("names", "a b\n");
    for (flags, cause) in [
        ("--solver sdca --l2 0", "these fit: auto, lbfgs"),
        ("--solver sga", "saga"),
        ("--l1 -1", "l1"),
        ("--groups groups --strength 1", "groups, line 2"),
        ("--groups groups", "--strength"),
        ("--graph groups --strength 1", "groups, line 2: an edge is two"),
        ("--graph edges --strength 1", "edges, line 3: \"4\" is not a feature index from 1 to 3"),
        ("--graph names --strength 1", "no edges"),
        ("--tv", "--strength"),
        ("--strength 1", "--tv"),
        ("--tv --graph edges --strength 1", "cannot be used with"),
        ("--tv --image 2x2 --strength 1", "3 features"),
        ("--tv --strength 1 --solver saga", "svrg-admm"),
        ("--class-weight no", "LABEL=X"),
        ("--line-search", "option of sag"),
    ] {
        shell.fails(&format!("train linear train.csv {flags}"), 2, cause);
    }
}

#[test]
fn compare_gives_a_table_and_both_plots() {
    let shell = shell();
    let report = shell.json("compare train.csv --solver lbfgs,saga,adam --plot both.svg");
    let reached = [0, 1, 2].map(|index| report["solvers"][index]["reached"]["epochs"].as_u64());
    assert!(reached[0] < reached[1] && reached[0].is_some() && reached[2].is_none(), "{reached:?}");
    let svg = String::from_utf8(shell.read("both.svg").unwrap()).unwrap();
    assert!(["passes over the data", "seconds", "adam"].iter().all(|word| svg.contains(word)));
    let table = shell.ok("compare train.csv --loss hinge");
    assert!(table.contains("multiplier") && table.contains("sdca") && !table.contains("saga"));
}

#[test]
fn a_network_trains_by_svrg() {
    let shell = Shell::new();
    let report = shell.json("train mlp --solver svrg --hidden 32");
    assert!(report["test_accuracy"].as_f64().unwrap() > 0.93 && report["epochs"] == 30);
    shell.fails("train mlp --solver saga", 2, "svrg");
    shell.fails("train mlp --solver svrg --clip-norm 1", 2, "--clip-norm");
}

#[test]
fn a_budget_streams_a_mapped_file_to_the_same_optimum() {
    use gradwell::ndarray::{Array1, Array2};

    let shell = Shell::new();
    let x = Array2::from_shape_fn((3000, 350), |(row, at)| {
        ((row * row + 3 * row * at) % 101) as f32 / 99.0
    });
    let y = Array1::from_shape_fn(3000, |row| i64::from(x[(row, 1)] + x[(row, 2)] > 1.0));
    let path = |name| shell.folder.path().join(name);
    ndarray_npy::write_npy(path("x.npy"), &x).unwrap();
    ndarray_npy::write_npy(path("y.npy"), &y).unwrap();
    // These two cannot be mapped, and are read.
    ndarray_npy::write_npy(path("double.npy"), &x.mapv(f64::from)).unwrap();
    ndarray_npy::write_npy(path("fortran.npy"), &x.t().as_standard_layout().t()).unwrap();
    let train = |flags: &str| {
        shell.json(&format!("train linear --labels y.npy --l2 0.1 --out model {flags}"))
    };
    let (whole, labels) = (train("x.npy"), shell.ok("predict model x.npy"));
    assert!(whole["peak_device_bytes"].as_u64().unwrap() > 4 << 20);
    for file in ["x.npy", "double.npy", "fortran.npy"] {
        let streamed =
            train(&format!("{file} --device-memory 1MiB --test x.npy --test-labels y.npy"));
        let [found, wanted] =
            [&streamed, &whole].map(|report| report["objective"].as_f64().unwrap());
        assert!((found / wanted - 1.0).abs() < 1e-6 && streamed["converged"] == true);
        assert!(streamed["peak_device_bytes"].as_u64().unwrap() <= 1 << 20);
    }
    train("x.npy");
    assert_eq!(shell.ok("predict model x.npy --device-memory 1mb --device gpu"), labels);
    shell.fails("train linear x.npy --labels y.npy --device-memory 1MiB --solver saga", 2, "svrg");
    let compared =
        shell.json("compare x.npy --labels y.npy --l2 0.1 --device-memory 1MiB --epochs 6");
    assert_eq!(compared["solvers"].as_array().unwrap().len(), 3);
    shell.fails("train mlp --device-memory lots", 2, "--device-memory");
    shell.fails("train mlp --device-memory 2", 2, "256 KiB");
}

#[test]
fn accelerated_solvers_have_names_of_their_own() {
    let shell = shell();
    let flags = "--solver saga --acceleration catalyst --sampling with-replacement";
    assert_eq!(shell.json(&format!("train linear train.csv {flags}"))["solver"], "catalyst-saga");
    let names = |flags: &str| {
        let report = shell.json(&format!("compare train.csv {flags}"));
        Vec::from_iter(report["solvers"].as_array().unwrap().iter().map(|s| s["solver"].clone()))
    };
    assert_eq!(
        names("--solver svrg,catalyst,nonlinear-svrg"),
        ["svrg", "catalyst", "nonlinear-svrg"]
    );
    assert_eq!(names("--sampling cyclic"), ["svrg", "katyusha", "sgd"]);
    shell.fails("compare train.csv --solver svrg,saga --lr 1e9 --loss logistic", 1, "diverged");
    assert_eq!(names("--solver saga,lbfgs,svrg --lr 1e9"), ["lbfgs"]);
    shell.fails("train mlp train.csv --solver lbfgs --weight-decay=-1", 2, "--weight-decay must");
    let trained = shell.json("train mlp train.csv --hidden 4 --solver hessian-free --tol 0.5");
    assert!(trained["epochs"].as_u64().unwrap() < 100);
    shell.fails("train mlp train.csv --optimizer ftrl --langevin 0.1", 2, "Langevin");
}
