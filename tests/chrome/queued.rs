//! A host that has made all its launches before the first kernel starts.

use std::fmt::Write;

use testbed::{Perfetto, Run};

use crate::convert;

/// More than the live timeline, or the table of recent flows in the JSON writer, would remember.
const LAUNCHES: usize = 210_000;

#[test]
fn every_queued_launch_keeps_its_arrow() {
    let mut json = String::from("[");
    for id in 1..=LAUNCHES {
        for (category, pid, start) in [
            ("cuda_runtime", 40, 2 * id),
            ("kernel", 0, 2 * (LAUNCHES + id)),
        ] {
            let args = format!(r#""args":{{"correlation":{id}}}"#);
            write!(json, r#"{{"ph":"X","cat":"{category}","name":"k","pid":{pid},"tid":7,"ts":{start},"dur":1,{args}}},"#).unwrap();
        }
    }
    let run = Run::new();
    let input = run.write("in.json", json + "{}]");
    for output in ["out.perfetto-trace", "out.json"] {
        let said = convert(&run, &input, output);
        assert!(!said.contains("without an arrow"), "{said}");
        let right_arrows = format!(
            "flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in WHERE b.ts - a.ts = {}",
            2000 * LAUNCHES
        );
        assert_eq!(
            Perfetto::load(run.path(output))
                .check()
                .count(&right_arrows),
            LAUNCHES,
            "{output}"
        );
    }
}
