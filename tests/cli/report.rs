//! What the owner of a new GPU runs.

use std::path::PathBuf;

use crate::Shell;

const PROBE: &str = "bench saga-epoch --size 64 --device gpu --seconds 0";

/// The file of the best adapter's row.
fn kept_row(shell: &Shell) -> PathBuf {
    let adapter = &shell.json("devices")[0];
    let name = format!("tiles {} {}", adapter["backend"], adapter["name"]).to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    shell.folder.path().join("cache").join(Vec::from_iter(words).join("-") + ".json")
}

#[test]
#[ignore = "a software adapter takes minutes to compile every variant"]
fn full_a_report_has_every_part_and_keeps_its_row() {
    let shell = Shell::new().with("GRADWELL_DEVICE", "auto");
    let outcome = shell.run("bench --report page.md --seconds 0");
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    let page = String::from_utf8(shell.read("page.md").unwrap()).unwrap();
    for part in [
        "## Device",
        "cases pass.",
        "| update_threads |",
        "    update_threads: ",
        "| adam-",
        "logistic-",
        ", by ",
    ] {
        assert!(page.contains(part), "{part} in {page}");
    }
    let row: serde_json::Value =
        serde_json::from_slice(&std::fs::read(kept_row(&shell)).unwrap()).unwrap();
    let shown =
        format!("{},", page.lines().find(|line| line.starts_with("    update_threads")).unwrap());
    for (name, value) in row.as_object().unwrap() {
        assert!(shown.contains(&format!(" {name}: {value},")), "{row} in {shown}");
    }
}

#[test]
fn a_kept_row_is_used_unless_it_is_damaged() {
    let shell = Shell::new();
    let kept = kept_row(&shell);
    std::fs::create_dir(kept.parent().unwrap()).unwrap();
    // Eight steps share a dispatch, unless the row forbids it.
    let dispatches = |row: &str| {
        std::fs::write(&kept, row).unwrap();
        shell.json(PROBE)[0]["dispatches"].as_u64().unwrap()
    };
    assert!(dispatches(r#"{"looped_values": 0}"#) >= 24);
    for damaged in [r#"{"looped_values": 0, "threads": 7}"#, "{"] {
        assert!(dispatches(damaged) < 24 && shell.run(PROBE).stderr.contains("is not used"));
    }
}

#[test]
fn a_report_that_cannot_be_written_is_refused_at_once() {
    let shell = Shell::new().with("GRADWELL_DEVICE", "auto");
    shell.fails("bench --report nowhere/page.md", 2, "nowhere/page.md: it cannot be written");
    shell.fails("bench --report page.md --device cpu", 2, "wgpu adapter");
}
