//! What a tracer needs that learns of calls late and of streams and events, as one on CUPTI does.

use std::error::Error as _;
use std::io;

use rocfetto::event::{Event, argument, category};
use rocfetto::{CorrelationId, Timestamp, Tracer};
use testbed::{Perfetto, Run};

use crate::{Log, TRACE, to_file};

fn micros(start: u64, end: u64) -> std::ops::Range<Timestamp> {
    let at = |micros| Timestamp::from_nanos(1_000_000_000 + 1000 * micros);
    at(start)..at(end)
}

#[test]
fn slices_for_other_threads_nest_on_their_tracks_however_many_those_are() {
    let run = Run::new();
    let tracer = to_file(&run).build().unwrap();
    let api = tracer.category("api");
    tracer.name_thread(4242, "worker");
    api.slice("inner").record_on_thread(4242, micros(2, 3));
    api.slice("outer").record_on_thread(4242, micros(1, 4));
    for tid in 10_000..15_000 {
        api.slice("short-lived").record_on_thread(tid, micros(1, 2));
    }
    assert_eq!(tracer.finish().unwrap().host_slices, 5002);
    let trace = Perfetto::load(run.path(TRACE));
    let placed = "slice JOIN thread_track t ON track_id = t.id JOIN thread USING (utid)";
    let lines = trace.check().lines(&format!(
        "SELECT thread.name || ' ' || depth || ' ' || slice.name || ' ' || dur AS line FROM {placed} WHERE tid = 4242"
    ));
    assert_eq!(lines, ["worker 0 outer 3000", "worker 1 inner 1000"]);
    assert_eq!(
        trace.count(&format!(
            "(SELECT DISTINCT tid FROM {placed} WHERE slice.name = 'short-lived')"
        )),
        5000
    );
}

#[test]
fn a_launch_is_declared_or_withdrawn_as_its_call_ends() {
    let (tracer, log) = Log::tracer();
    let (api, queue) = (
        tracer.category("api"),
        tracer.device(0, "GPU").queue(0, "Compute"),
    );
    let [done, lost] = [7, 8].map(CorrelationId::new);
    for (name, id) in [("declared", done), ("never ran", lost)] {
        api.slice(name).enter().set_launch(id);
    }
    let refused = api
        .slice("refused")
        .launches(tracer.correlation_id())
        .begin();
    api.set_launch(&refused, None);
    api.end(refused, &[]);
    let now = Timestamp::now();
    api.work(&queue, "kernel")
        .launched_by(done)
        .record(now..now);

    let missing = tracer.finish().unwrap().missing;
    assert_eq!(
        Vec::from_iter(missing.iter().map(|it| &it.name)),
        ["never ran"]
    );
    assert!(log.one("kernel").has_arrow);
    assert_eq!(log.one("declared").args, "corr_id=7");
}

/// `short` ends at 50 µs on stream 7, and `long` at 58 on stream 8. The wait returns at 60.
fn two_streams(tracer: &Tracer, wait: &str, skew: u64) {
    let (api, kernels) = (
        tracer.category("api"),
        tracer.category(category::KERNEL_DISPATCH),
    );
    let gpu = tracer.device(0, "GPU");
    let [first, second] = [7, 8].map(|number| gpu.stream(number, &format!("Stream {number}")));
    let [long, short] = [tracer.correlation_id(), tracer.correlation_id()];
    api.slice("launch")
        .launches(long)
        .stream(&second)
        .record(micros(0, 1));
    let launch = api.slice("launch").launches(short);
    if wait == "work" {
        launch
            .stream(&first)
            .waits_for_own_work()
            .record(micros(2, 60));
    } else {
        launch.record(micros(2, 3));
        api.slice("mark")
            .marks_event(&first, 0xe)
            .record(micros(4, 5));
        match wait {
            "event" => api.slice("wait").waits_for_event(0xe).record(micros(6, 60)),
            _ => api
                .slice("wait")
                .waits_for_stream(&first)
                .record(micros(6, 60)),
        }
    }
    api.slice("afterwards").record(micros(60, 100));
    kernels
        .work(&first, "short")
        .launched_by(short)
        .record(micros(10 + skew, 50 + skew));
    kernels
        .work(&second, "long")
        .launched_by(long)
        .record(micros(10 + skew, 58 + skew));
}

#[test]
fn each_kind_of_wait_bounds_the_clock_and_leads_the_critical_path_to_its_own_work() {
    for wait in ["event", "stream", "work"] {
        let (tracer, log) = Log::tracer();
        two_streams(&tracer, wait, 30);
        tracer.finish().unwrap();
        assert_eq!(log.one("short").end, micros(0, 60).end.as_nanos(), "{wait}");

        let run = Run::new();
        let tracer = to_file(&run).build().unwrap();
        two_streams(&tracer, wait, 0);
        tracer.finish().unwrap();
        let tracks = "SELECT slice.name || ' on ' || track.name AS line FROM slice JOIN track ON track_id = track.id
            WHERE category = 'kernel_dispatch'";
        let tracks = Perfetto::load(run.path(TRACE)).check().lines(tracks);
        assert_eq!(tracks, ["long on Stream 8", "short on Stream 7"]);
        let mut command = run.command_without_gpu(env!("CARGO_BIN_EXE_rocfetto"));
        let path = command
            .args(["critical-path", "--format=csv", TRACE])
            .succeeds()
            .stdout;
        assert!(
            path.contains("short") && !path.contains("long"),
            "{wait}: {path}"
        );
    }
}

#[test]
fn a_file_feeds_a_sink_and_says_where_it_is_cut_off() {
    let run = Run::new();
    let tracer = to_file(&run).build().unwrap();
    two_streams(&tracer, "event", 0);
    tracer.finish().unwrap();
    let mut waits = Vec::new();
    let mut sink = |event: Event<'_>| {
        if let Event::Slice(slice) = event {
            waits.extend(slice.arg(argument::WAITS_FOR).map(|it| it.to_string()));
        }
    };
    let whole = rocfetto::read::file(run.path(TRACE), &mut sink).unwrap();
    assert!(!whole.cut_off && whole.unfinished.is_empty());
    assert_eq!(waits, ["event"]);

    let bytes = std::fs::read(run.path(TRACE)).unwrap();
    let ignore = &mut |_: Event<'_>| {};
    assert!(
        rocfetto::read::stream(&bytes[..bytes.len() - 1], ignore)
            .unwrap()
            .cut_off
    );
    let error =
        rocfetto::read::stream(&b"some other file, of some length"[..], ignore).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
}

#[test]
fn an_error_has_the_systems_own_under_it() {
    let run = Run::new();
    let error = Tracer::to_file(run.path("absent/trace")).unwrap_err();
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
    assert_eq!(cause.and_then(io::Error::raw_os_error), Some(libc::ENOENT));
    assert!(
        error
            .to_string()
            .ends_with("absent/trace: No such file or directory (os error 2)")
    );
}
