//! Bad input exits with 2 and a failed run with 1. Neither loses a file.

use crate::Shell;

#[test]
fn bad_input_is_named() {
    let shell = Shell::new();
    shell.write("ragged.csv", "1,2,a\n3,4,b\n5,b\n");
    shell.write("good.csv", "1,2,a\n3,4,b\n");
    let cases = [
        ("train mlp missing.csv", "missing.csv"),
        ("train mlp ragged.csv", "ragged.csv, line 3"),
        ("train mlp --test good.csv", "3 columns, and the training table 65"),
        ("train mlp good.csv --loss square", "\"a\" is not a number"),
        ("train mlp --lr -1", "lr"),
        ("train mlp --batch 0", "batch"),
        ("train mlp --hidden 4000000,4000000", "limit"),
        ("train mlp --optimizer adom", "adam"),
        ("train mlp --activation swish", "gelu"),
        ("train mlp --schedule cosine:x", "--schedule"),
        ("train mlp --out nowhere/model", "nowhere/model: it cannot be written"),
        ("train mlp good.csv --out good.csv", "good.csv: it cannot be written"),
        ("train mlp --plot .", "folder"),
        ("predict good.csv good.csv", "not a safetensors file"),
        ("bench adam", "RULE-16m"),
        ("bench --sweep --device cpu", "wgpu adapter"),
        ("bench pass-dense --size 0 --device cpu", "benchmark size"),
        ("train mlp --precision f16", "mixed"),
        ("bench mlp-small --widths 5 --device cpu", "widths"),
    ];
    for (arguments, cause) in cases {
        shell.fails(arguments, 2, cause);
    }
    shell.with("GRADWELL_DEVICE", "tpu").fails("train mlp", 2, "GRADWELL_DEVICE");
}

#[test]
fn a_diverging_run_names_the_epoch_and_saves_nothing() {
    let shell = Shell::new();
    shell.write("earlier", "kept");
    for (device, out) in [("cpu", "earlier"), ("gpu", "new")] {
        let arguments =
            format!("train mlp --optimizer sgd --lr 1e6 --hidden 8 --device {device} --out {out}");
        shell.fails(&arguments, 1, "diverged in epoch 1");
    }
    assert_eq!((shell.read("earlier").unwrap(), shell.read("new")), (b"kept".to_vec(), None));
}

#[test]
fn a_label_that_seems_a_slip_is_warned_of() {
    let (shell, rows) = (Shell::new(), "x,kind\n".to_owned() + &"1,cat\n2,dog\n".repeat(20));
    for (more, warning) in
        [("", ""), ("3,Cat\n4,Cat\n", "\"Cat\" and \"cat\" differ"), ("3,dgo\n", "label \"dgo\"")]
    {
        shell.write("a.csv", &(rows.clone() + more));
        let outcome = shell.run("train mlp a.csv --epochs 1 --device cpu");
        assert_eq!((outcome.code, outcome.stderr.contains("label")), (0, !more.is_empty()));
        assert!(outcome.stderr.contains(warning), "{}", outcome.stderr);
    }
}

/// A limit on the size of files fails a write part of the way through, as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_earlier_files_whole() {
    let shell = Shell::new();
    shell.ok("train mlp --epochs 1 --out model --checkpoint run");
    let files = |shell: &Shell| {
        (shell.read("model"), shell.read("run"), shell.folder.path().read_dir().unwrap().count())
    };
    let (before, shell) = (files(&shell), shell.after("trap '' XFSZ; ulimit -f 8"));
    shell.fails("train mlp --epochs 2 --out model", 1, "model: it cannot be written");
    shell.fails(
        "train mlp --epochs 2 --resume run --checkpoint run",
        1,
        "run: it cannot be written",
    );
    assert_eq!(files(&shell), before);
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_past_the_memory_there_is_is_refused() {
    let shell = Shell::new().with("RAYON_NUM_THREADS", "2").after("ulimit -v 1000000");
    shell.write("wide", &"1 1:1\n2 4000000:1\n".repeat(100));
    shell.write("wider", "1 1:1\n2 6000000:1\n");
    shell.write("stray", "1 1:1\n2 99999999999:1\n");
    for arguments in [
        "train mlp --hidden 12000,12000",
        "train mlp --hidden 6000,6000 --checkpoint run",
        "train mlp wide --hidden 8",
        "train linear wider",
        "train linear wide --tv --strength 0.1",
    ] {
        shell.fails(arguments, 2, "of memory");
    }
    shell.fails("train linear stray", 2, "stray, line 2");
    shell.ok("train mlp --epochs 1");
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_says_how_to_get_it() {
    Shell::new().fails("train mlp --distributed", 2, "--features mpi");
}
