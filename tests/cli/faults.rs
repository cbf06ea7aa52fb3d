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
        ("train mlp --test good.csv", "2 features"),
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
