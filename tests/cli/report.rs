//! What the owner of a new GPU runs.

use crate::Shell;

const PROBE: &str = "bench saga-epoch --size 64 --device gpu --seconds 0";

#[test]
fn a_report_has_every_part_and_its_row_is_used_from_then_on() {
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
    let kept =
        shell.folder.path().join("cache").read_dir().unwrap().next().unwrap().unwrap().path();
    let row: serde_json::Value = serde_json::from_slice(&std::fs::read(&kept).unwrap()).unwrap();
    assert!(page.contains(&format!("fill: {}, split_depth: {}", row["fill"], row["split_depth"])));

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
