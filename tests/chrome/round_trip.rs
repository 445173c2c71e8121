//! Small traces, whose right answers are spelt out.

use std::fs;

use rocfetto::{Timestamp, Tracer};
use testbed::{Perfetto, Run};

use crate::{ROCFETTO, arrows, convert, slices};

const SAMPLE: &str = include_str!("sample.json");

fn dump(run: &Run, file: &str) -> String {
    let mut command = run.command_without_gpu(ROCFETTO);
    command.args(["dump", file]).succeeds().stdout
}

#[test]
fn both_formats_show_every_slice_and_arrow() {
    let run = Run::new();
    run.write("in.json", SAMPLE);
    assert_eq!(
        convert(&run, "in.json", "t.perfetto-trace"),
        "rocfetto: warning: in.json: not carried over: flow events of category \"fwdbwd\" (1)\n\
         rocfetto: wrote t.perfetto-trace: 8 host slices, 3 kernels, 1 copy, 0 lost, \
         1 without an arrow\n"
    );
    convert(&run, "t.perfetto-trace", "t.json.gz");
    let traces = ["t.perfetto-trace", "t.json.gz"].map(|file| Perfetto::load(run.path(file)));
    for trace in &traces {
        let expected = [
            "1000000+2000 hipGraphLaunch",
            "1000000+9000 step",
            "1001000+3250 load",
            "1002000+0 [memory]",
            "1003000+1000 hipLaunchKernel",
            "1003000+500 early",
            "1005000+1000 hipMemcpyAsync",
            "1007000+1000 hipLaunchKernel",
            "1008000+2000 Memcpy HtoD (Host -> Device)",
            "1008500+3000 crossing",
            "1020000+15000 step",
            "1020001+10000 gemm<\"é😀\">",
            "1029974+5000 overlapping",
        ];
        assert_eq!(slices(trace.check(), "true"), expected);
        let expected = [
            "1000000 > 1020001",
            "1000000 > 1029974",
            "1005000 > 1008000",
        ];
        assert_eq!(arrows(trace), expected);
        assert_eq!(trace.count("counter WHERE ts = 1001000 AND value = 1.5"), 1);
        assert_eq!(trace.count("thread WHERE tid = 41 AND name = 'loader'"), 1);
    }
    let copies = "slice WHERE category = 'memory_copy' \
                  AND extract_arg(arg_set_id, 'debug.copy_bytes') = 4096";
    assert_eq!(traces[0].count(copies), 1);
    let streams = "SELECT DISTINCT t.name AS line FROM slice s JOIN track t ON t.id = s.track_id
                   WHERE category = 'kernel_dispatch'";
    assert_eq!(traces[0].lines(streams), ["Default stream", "Stream 7"]);
}

#[test]
fn a_second_round_changes_nothing() {
    let run = Run::new();
    run.write("0.json", SAMPLE);
    let chain = ["0.json", "1.pftrace", "1.json", "2.pftrace", "2.json"];
    for pair in chain.windows(2) {
        convert(&run, pair[0], pair[1]);
    }
    assert_eq!(dump(&run, "1.pftrace"), dump(&run, "2.pftrace"));
    let [first, second] = ["1.json", "2.json"].map(|file| {
        let mut json: serde_json::Value =
            serde_json::from_slice(&fs::read(run.path(file)).unwrap()).unwrap();
        let events = json["traceEvents"].as_array_mut().unwrap();
        events.sort_by_key(ToString::to_string);
        json
    });
    assert_eq!(first, second);
    assert_eq!(first["distributedInfo"]["rank"], 3);
    assert_eq!(first["baseTimeNanoseconds"], 1_767_189_312_000_000_001_u64);
}

/// Kernels that touch, 50 days after boot, where a double holds microseconds less than exactly.
const LATE: u64 = 4_300_000_000_000_000;

#[test]
fn processes_with_equal_pids_devices_and_ids_stay_apart() {
    let run = Run::new();
    for rank in 0..2 {
        let builder = Tracer::builder().file(run.path(format!("{rank}.pftrace")));
        let tracer = builder.rank(rank).build().unwrap();
        let queue = tracer.device(0, "GPU").queue(0, "queue");
        for step in 0..200 {
            let at = |offset| Timestamp::from_nanos(LATE + 1237 * step + u64::from(rank) + offset);
            let id = tracer.correlation_id();
            let (calls, copies) = (tracer.category("hip_api"), tracer.category("memory_copy"));
            calls.slice("launch").launches(id).record(at(0)..at(20));
            let work = copies.work(&queue, "CopyHostToDevice").launched_by(id);
            work.record(at(100)..at(100 + 1237));
        }
        tracer.finish().unwrap();
    }
    let mut merge = run.command_without_gpu(ROCFETTO);
    merge.args(["merge", "0.pftrace", "1.pftrace", "-o", "all.pftrace"]);
    merge.succeeds();
    convert(&run, "all.pftrace", "all.json");
    convert(&run, "all.json", "back.pftrace");

    let [ours, json, back] =
        ["all.pftrace", "all.json", "back.pftrace"].map(|file| Perfetto::load(run.path(file)));
    assert_eq!(arrows(&ours).len(), 400);
    assert_eq!(arrows(json.check()), arrows(&ours));
    assert_eq!(arrows(back.check()), arrows(&ours));
    assert_eq!(slices(&back, "true"), slices(&ours, "true"));
    let devices = "SELECT upid || ': ' || count(*) AS line FROM slice s
                   JOIN thread_track t ON t.id = s.track_id JOIN thread USING (utid)
                   WHERE s.name = 'Memcpy HtoD: CopyHostToDevice' GROUP BY upid";
    let devices = json.lines(devices);
    assert!(
        devices.len() == 2 && devices.iter().all(|line| line.ends_with(": 200")),
        "{devices:?}"
    );
}

#[test]
fn a_failure_leaves_the_old_output() {
    let run = Run::new();
    run.write("bad.json", SAMPLE.replacen("}},\n", "}}\n", 1));
    run.write("old.json", "old");
    let mut command = run.command_without_gpu(ROCFETTO);
    let output = (command.args(["convert", "bad.json", "-o", "old.json"])).output();
    assert_eq!(output.status.code(), Some(1));
    let cause = "bad.json: bad JSON at line 7";
    assert!(output.stderr.contains(cause), "{output}");
    assert_eq!(fs::read(run.path("old.json")).unwrap(), b"old");
}

#[test]
fn bulky_arguments_go_unless_they_are_asked_for() {
    let run = Run::new();
    let args = r#""args": {"Ev Idx": 1, "Input Dims": [[2, 3]], "Input Strides": [[3, 1]]}"#;
    let event = format!(r#"[{{"ph": "X", "name": "op", "ts": 1, "dur": 1, {args}}}]"#);
    run.write("in.json", event);
    let said = convert(&run, "in.json", "slim.pftrace");
    assert!(
        said.contains(r#"keeps: "Ev Idx" (1), "Input Strides" (1)"#),
        "{said}"
    );
    let mut command = run.command_without_gpu(ROCFETTO);
    command
        .args(["convert", "in.json", "--all-args", "-o", "all.pftrace"])
        .succeeds();
    for (trace, args) in [
        ("slim.pftrace", r#"{"Input Dims":[[2,3]]}"#),
        (
            "all.pftrace",
            r#"{"Ev Idx":1,"Input Dims":[[2,3]],"Input Strides":[[3,1]]}"#,
        ),
    ] {
        convert(&run, trace, "out.json");
        let json = fs::read_to_string(run.path("out.json")).unwrap();
        assert!(json.contains(args), "{json}");
    }
}

#[test]
fn a_counter_keeps_its_unit() {
    use rocfetto::Unit;
    let run = Run::new();
    let builder = rocfetto::Tracer::builder().spool_dir(run.path("spools"));
    let tracer = builder.file(run.path("first")).build().unwrap();
    for unit in [
        Unit::Watts,
        Unit::Hertz,
        Unit::Celsius,
        Unit::Percent,
        Unit::Bytes,
    ] {
        tracer
            .category("gpu")
            .counter(&format!("{unit:?}"), unit)
            .set(1.0);
    }
    tracer.category("host").slice("sample").enter().end();
    tracer.finish().unwrap();
    convert(&run, "first", "between.json");
    convert(&run, "between.json", "second");
    for file in ["first", "second"] {
        let trace = Perfetto::load(run.path(file));
        let units = trace
            .check()
            .lines("SELECT name || ' ' || unit AS line FROM counter_track");
        assert_eq!(
            units,
            [
                "Bytes bytes",
                "Celsius °C",
                "Hertz Hz",
                "Percent %",
                "Watts W"
            ],
            "{file}"
        );
    }
}
