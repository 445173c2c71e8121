//! `rocfetto summary` and `rocfetto critical-path`, as a user runs them.
#![cfg(feature = "cli")]

mod bottlenecks;
mod command;
mod corpus;
mod diff;
mod habits;
mod pytorch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use testbed::{Command, Perfetto, Rocm, Run};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const MS: i64 = 1_000_000;

/// A trace, with a folder to work in.
struct Traced {
    run: Run,
    file: PathBuf,
}

impl Traced {
    fn existing(file: PathBuf) -> Self {
        let run = Run::new();
        Self { run, file }
    }

    /// Traces an example program on the virtual GPU.
    fn example(source: &str, arguments: &[&str]) -> Self {
        Self::program(&Path::new("examples").join(source), &[], arguments)
    }

    fn program(source: &Path, options: &[&str], arguments: &[&str]) -> Self {
        let program = Rocm::V7_2.compile(source, &["-lroctx64"]);
        let run = Run::new();
        let file = run.path("out.perfetto-trace");
        let mut command = run.command(ROCFETTO);
        command
            .args(["run", "-o"])
            .arg(&file)
            .args(options)
            .arg("--");
        command.arg(program).args(arguments).succeeds();
        Self { run, file }
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = self.run.command_without_gpu(ROCFETTO);
        command.env_remove("COLUMNS").args(words).arg(&self.file);
        command
    }

    fn text(&self, words: &[&str]) -> String {
        self.command(words).succeeds().stdout
    }

    fn json(&self, words: &[&str]) -> Value {
        let output = self.command(words).arg("--format=json").succeeds();
        serde_json::from_str(&output.stdout).unwrap()
    }
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn int(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

/// The first of the findings or idle causes that is not a lack of cores, which other tests bring
/// about at any time.
#[track_caller]
fn first_own(rows: &Value) -> &Value {
    let is_own = |row: &&Value| row["kind"] != "no_core" && row["cause"] != "no_core";
    (list(rows).iter().find(is_own)).unwrap_or_else(|| panic!("{rows:#}"))
}

/// The first finding must be of this kind, and hold each of these words in its text or its site.
#[track_caller]
fn assert_first_finding(summary: &Value, kind: &str, words: &[&str]) {
    let first = first_own(&summary["findings"]);
    let said = ["text", "range", "operator", "frame"].map(|key| first[key].as_str().unwrap_or(""));
    let says = |word: &&str| said.iter().any(|text| text.contains(word));
    assert!(
        first["kind"] == kind && words.iter().all(says),
        "{:#}",
        summary["findings"]
    );
}

/// The time of the critical path's rows that have this under this key.
fn time_on(path: &Value, key: &str, value: &str) -> i64 {
    let rows = list(&path["rows"]).iter().filter(|row| row[key] == value);
    rows.map(|row| int(&row["total_ns"])).sum()
}

/// Holds the count, total, minimum and maximum of every name against Perfetto's importer.
fn assert_tables_equal_sql(summary: &Value, file: &Path) {
    const KEYS: [&str; 4] = ["count", "total_ns", "min_ns", "max_ns"];
    let rows = Perfetto::load(file).query(
        "SELECT category, name, count(*) AS count, sum(dur) AS total_ns, min(dur) AS min_ns,
                max(dur) AS max_ns
         FROM slice WHERE category NOT IN ('rocfetto', 'thread_state') GROUP BY category, name",
    );
    let expected: BTreeMap<_, _> = (rows.iter())
        .map(|row| {
            let name = (row.text("category"), row.text("name"));
            (name, KEYS.map(|key| row.int(key)))
        })
        .collect();
    let mut found = BTreeMap::new();
    for table in list(&summary["tables"]) {
        for row in list(&table["rows"]) {
            let [category, name] = [&table["category"], &row["name"]].map(|v| v.as_str().unwrap());
            found.insert((category, name), KEYS.map(|key| int(&row[key])));
        }
    }
    assert!(!expected.is_empty());
    for (name, figures) in &expected {
        assert_eq!(found.remove(name), Some(*figures), "{name:?}");
    }
    assert_eq!(found, BTreeMap::new());
}
