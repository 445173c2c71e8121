//! The commands, flags, variables, symbols, C declarations and JSON keys in surface.txt are all still there.

use std::collections::BTreeSet;

use serde_json::Value;
use testbed::{Rocm, Run, TRACE, require, tool_library};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");

/// The rest of each line that starts with `kind`.
fn released(kind: &str) -> Vec<&'static str> {
    let lines = include_str!("surface.txt").lines();
    let entries: Vec<_> = lines
        .filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' '))
        .collect();
    assert!(!entries.is_empty(), "surface.txt has no {kind}");
    entries
}

#[track_caller]
fn assert_none_is_gone(kind: &str, is_there: impl Fn(&str) -> bool) {
    let mut gone = released(kind);
    gone.retain(|entry| !is_there(entry));
    assert!(gone.is_empty(), "{kind}: {gone:?} have been released");
}

#[test]
fn commands_and_flags() {
    let run = Run::new();
    let is_known = |words: &str| {
        let mut command = run.command_without_gpu(ROCFETTO);
        let said = command.args(words.split(' ')).arg("--help").output().stderr;
        let refusals = [
            "unexpected argument",
            "unrecognized subcommand",
            "invalid value",
        ];
        !refusals.iter().any(|refusal| said.contains(refusal))
    };
    assert_none_is_gone("command", is_known);
    for unknown in ["colour", "run --colour", "summary --format=colour"] {
        assert!(!is_known(unknown), "{unknown}");
    }
}

#[test]
fn variables() {
    let run = Run::new();
    let has_effect = |name: &str| {
        let mut command = run.command_without_gpu(ROCFETTO);
        // An empty value is valid for each of them.
        command.env(name, "").args(["run", "true"]);
        !command.output().stderr.contains("has no effect")
    };
    assert_none_is_gone("variable", has_effect);
    assert!(!has_effect("ROCFETTO_COLOUR"));
}

#[test]
fn exported_symbols() {
    let run = Run::new();
    let mut nm = run.command_without_gpu(require("nm", "binutils"));
    nm.args(["--dynamic", "--defined-only", "--just-symbols"]);
    let exported = nm.arg(tool_library(ROCFETTO)).succeeds().stdout;
    assert_none_is_gone("symbol", |name| exported.lines().any(|line| line == name));
}

/// A struct is listed up to its last member, as it may grow.
#[test]
fn c_declarations() {
    let lines = include_str!("../../include/rocfetto.h").lines();
    let code = lines.filter(|line| !line.trim_start().starts_with("//"));
    let words: Vec<_> = code.flat_map(str::split_whitespace).collect();
    let header = words.join(" ") + " ";
    assert_none_is_gone("c", |declaration| {
        header.contains(&format!("{declaration} "))
    });
}

/// Adds the path of each key, such as `summary.gpus[].idle_ns`.
fn add_keys(path: &str, value: &Value, keys: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_keys(&format!("{path}[]"), item, keys);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                let path = format!("{path}.{key}");
                add_keys(&path, member, keys);
                keys.insert(path);
            }
        }
        _ => {}
    }
}

#[test]
fn json_keys() {
    let run = Run::new();
    let rocfetto = |words: &str| {
        let mut command = run.command_without_gpu(ROCFETTO);
        command.args(words.split(' ')).succeeds().stdout
    };
    let leak = Rocm::V7_2.compile("tests/analysis/leak.hip", &["-lroctx64"]);
    run.launcher(ROCFETTO, &[]).arg(leak).succeeds();
    // Two ranks, of which the second is late for each collective.
    for (rank, late) in [(0, 0), (1, 800)] {
        let step = |step: u32| {
            let (begins, joins) = (1000 * step, 1000 * step + 100 + late);
            format!(
                r#"{{"ph":"X","cat":"kernel","name":"work","pid":0,"tid":1,"ts":{begins},"dur":{}}},
                   {{"ph":"X","cat":"kernel","name":"ncclDevKernel_Generic","pid":0,"tid":1,
                     "ts":{joins},"dur":{}}}"#,
                50 + late,
                850 - late
            )
        };
        let events = [1, 2, 3, 4].map(step).join(",");
        let json = format!(r#"{{"distributedInfo":{{"rank":{rank}}},"traceEvents":[{events}]}}"#);
        run.write(format!("{rank}.json"), json);
    }
    rocfetto("merge 0.json 1.json -o ranks");
    let old = testbed::workspace().join("tests/edit/released/format-1.perfetto-trace");
    std::fs::copy(old, run.path("pipeline")).unwrap();

    let mut keys = BTreeSet::new();
    for trace in [TRACE, "ranks", "pipeline"] {
        for (command, option) in [("summary", "--tree"), ("critical-path", "--top=10")] {
            let json = rocfetto(&format!("{command} {option} --format=json {trace}"));
            add_keys(command, &serde_json::from_str(&json).unwrap(), &mut keys);
        }
    }
    let json = rocfetto("diff --format=json pipeline ranks");
    add_keys("diff", &serde_json::from_str(&json).unwrap(), &mut keys);
    assert_none_is_gone("key", |key| keys.contains(key));
}
