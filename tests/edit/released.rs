//! Traces that a release wrote must open whole for good, so never write these files anew.

use rocfetto::dump::{Detail, Dump};
use testbed::{Perfetto, Run, workspace};

use crate::rocfetto;

/// Every slice, argument, arrow and counter value, as Perfetto's importer sees them.
fn contents(trace: &Perfetto) -> Vec<String> {
    trace.lines(
        "SELECT printf('%d %d %s %s', ts, dur, category, name) AS line FROM slice
         UNION ALL SELECT printf('%d %s=%s', ts, key, display_value)
             FROM slice JOIN args USING (arg_set_id) WHERE key GLOB 'debug.*'
         UNION ALL SELECT printf('%d -> %d', launch.ts, work.ts)
             FROM flow JOIN slice launch ON launch.id = slice_out JOIN slice work ON work.id = slice_in
         UNION ALL SELECT printf('%d = %f', ts, value) FROM counter",
    )
}

/// It is of `pipeline 2` (examples/hip) on ROCm 7.2, and the device logged eight kernels.
#[test]
fn a_run_in_format_1_is_read_whole() {
    let old = workspace().join("tests/edit/released/format-1.perfetto-trace");
    let run = Run::new();
    rocfetto(&run, "merge -o new").arg(&old).succeeds();
    let (old, new) = (Perfetto::load(old), Perfetto::load(run.path("new")));
    assert_eq!(
        new.check()
            .count("slice WHERE category = 'kernel_dispatch'"),
        8
    );
    assert_eq!(contents(&new), contents(&old));
}

#[test]
fn the_fuzzers_seed_in_format_1_is_read() {
    let dump = Dump::from_file(workspace().join("fuzz/seeds/file"), Detail::Full).unwrap();
    dump.assert_golden(workspace().join("tests/edit/released/format-1-seed.txt"));
}
