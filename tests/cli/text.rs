//! A user's labels and column names stay text.

use crate::{Outcome, Shell};

const LABELS: [&str; 6] =
    ["=cmd|' /c calc'!A0", "@SUM(1)", "-1", "\u{1b}]0;x\u{7}", "<b>&\u{202e}", "a\n+b"];

fn trained() -> Shell {
    let row = |(at, label)| format!("{}1,{}\"{label}\"\n", "0,".repeat(at), "0,".repeat(5 - at));
    let shell = Shell::new();
    shell.write("a.csv", &String::from_iter(LABELS.into_iter().enumerate().map(row)));
    shell.ok("train mlp a.csv --no-header --lr 0.1 --out model");
    shell
}

#[test]
fn predictions_hold_no_formula_or_control_and_json_has_the_labels_as_they_were() {
    let (shell, predict) = (trained(), "predict model a.csv --no-header");
    let wanted =
        ["'=cmd|' /c calc'!A0", "'@SUM(1)", "-1", r"\u{1b}]0;x\u{7}", r"<b>&\u{202e}", r"a\n+b"];
    assert_eq!(Vec::from_iter(shell.ok(predict).lines()), wanted);
    assert_eq!(shell.json(predict)["labels"], serde_json::json!(LABELS));
    assert!(shell.ok(&format!("{predict} --json")).is_ascii());
}

#[test]
fn messages_hold_no_control() {
    let shell = Shell::new();
    shell.write("a.csv", "\u{1b}[2J,y,kind\n1,2,a\n\u{9b}31m,4,b\n3,3,a\n");
    for arguments in ["train mlp a.csv", "train mlp a.csv --label z", "train mlp \u{1b}[2J.csv"] {
        let Outcome { code, stderr, .. } = shell.run(arguments);
        assert!(code == 2 && stderr.contains(r"\u{1b}[2J"), "{stderr}");
        assert!(!stderr.trim_end().contains(char::is_control), "{stderr:?}");
    }
}
