//! `rocfetto diff`.

use serde_json::Value;
use testbed::pytorch_trace;

use crate::{Traced, list};

/// Compares a recorded trace with the one that `after` holds.
fn words(before: &str) -> [String; 2] {
    ["diff".into(), pytorch_trace(before).display().to_string()]
}

fn diff(before: &str, after: &Traced) -> Value {
    after.json(&words(before).each_ref().map(String::as_str))
}

#[test]
fn it_gives_the_gain_of_a_fix_and_names_what_went() {
    let after = Traced::existing(pytorch_trace("item_after"));
    let diff = diff("item_before", &after);
    // The program's own clock gave 10.3 and 8.0 ms.
    for (key, expected) in [("before_ns", 10.3e6), ("after_ns", 8.0e6)] {
        assert!(
            (diff["step"][key].as_f64().unwrap() - expected).abs() < 0.4e6,
            "{:#}",
            diff["step"]
        );
    }
    assert_eq!(diff["step"]["verdict"], "faster");
    let first = &list(&diff["rows"])[0];
    assert_eq!([&first["name"], &first["verdict"]], ["aten::item", "went"]);
    for format in ["text", "csv"] {
        let [diff, before] = words("item_before");
        assert!(
            after
                .text(&[&diff, &before, "-f", format])
                .contains("aten::item")
        );
    }
}

#[test]
fn only_a_step_that_got_slower_than_the_limit_fails() {
    let status = |before: &str, after: &str, limit: &str| {
        let after = Traced::existing(pytorch_trace(after));
        let [diff, before] = words(before);
        after
            .command(&[&diff, &before, "--fail-over", limit])
            .output()
            .status
            .code()
    };
    assert_eq!(status("item_after", "item_before", "5%"), Some(1));
    assert_eq!(status("item_after", "item_before", "50%"), Some(0));
    assert_eq!(status("item_before", "item_after", "5%"), Some(0));
    assert_eq!(status("no such trace", "item_after", "5%"), Some(2));
}

#[test]
fn a_rerun_is_no_change() {
    let [first, second] = [(); 2].map(|()| Traced::example("bottlenecks/long_kernel.hip", &[]));
    let diff = second.json(&["diff", first.file.to_str().unwrap()]);
    let kernels = list(&diff["rows"])
        .iter()
        .filter(|row| row["kind"] == "kernel");
    let verdicts: Vec<_> = kernels
        .chain([&diff["split"][0]])
        .map(|row| &row["verdict"])
        .collect();
    // The host's times follow the load of the machine.
    assert_eq!(verdicts, ["same"; 3], "{diff:#}");
}
