//! The connection to Perfetto's importer.

use testbed::{Perfetto, Run};

#[test]
fn queries_give_typed_cells() {
    let run = Run::new();
    let events = r#"[{"ph":"X","pid":1,"tid":1,"ts":5,"dur":2,"name":"é"}]"#;
    let trace = Perfetto::load(run.write("trace.json", events));
    let row = trace
        .check()
        .row("SELECT 'a\t100%09\n' || name AS name, ts, dur / 8e3 AS part, category,\n(1 << 62) + 1 AS big FROM slice");
    assert_eq!(row.text("name"), "a\t100%09\né");
    assert_eq!((row.int("ts"), row.real("part")), (5000, 0.25));
    assert_eq!(row.int("big"), (1 << 62) + 1);
    assert!(row.is_null("category"));
    assert_eq!(trace.count("slice WHERE name LIKE '%zzz%'"), 0);
}

#[test]
fn an_unclosed_slice_is_a_problem() {
    let run = Run::new();
    let events = r#"[{"ph":"B","pid":1,"tid":1,"ts":5,"name":"open"}]"#;
    let trace = Perfetto::load(run.write("trace.json", events));
    assert_eq!(trace.problems(), [("unclosed_slices".to_owned(), 1)]);
}

#[test]
fn a_file_that_is_no_trace_is_refused() {
    let run = Run::new();
    let error = Perfetto::try_load(run.write("notes", "not a trace at all")).unwrap_err();
    assert!(error.contains("Unknown trace type"), "{error}");
}
