//! A Rust program that records into its launcher's trace.

use rocfetto::{RunTracer, Unit};
use testbed::{Perfetto, Run};

use crate::{CHILD, TRACE, is_child};

#[test]
fn a_program_under_the_launcher_records_into_its_trace() {
    if is_child() {
        let run = RunTracer::find().unwrap();
        let _step = run.range("step", &[("batch", 32.into()), ("file", "a\0b".into())]);
        run.counter("queued", Unit::Bytes, 1024.0);
        run.pause();
        assert!(!run.is_recording());
        run.mark("unseen", &[]);
        run.resume();
        run.mark("done", &[]);
        return assert!(
            run.snapshot("snapshot")
                .unwrap_err()
                .to_string()
                .contains("flight recorder")
        );
    }
    assert!(RunTracer::find().is_none());
    let run = Run::new();
    let test = std::thread::current().name().unwrap().to_owned();
    (run.launcher(env!("CARGO_BIN_EXE_rocfetto"), &[]))
        .arg(std::env::current_exe().unwrap())
        .args([&test, "--exact"])
        .env(CHILD, "")
        .succeeds();
    let trace = Perfetto::load(run.path(TRACE));
    let markers = "SELECT depth || ' ' || name || ifnull(' ' || extract_arg(arg_set_id, 'debug.batch') || ' '
        || extract_arg(arg_set_id, 'debug.file'), '') AS line FROM slice WHERE category = 'marker_api'";
    assert_eq!(
        trace.check().lines(markers),
        ["0 step 32 a\u{fffd}b", "1 done"]
    );
    assert_eq!(trace.count("counter WHERE value = 1024"), 1);
}
