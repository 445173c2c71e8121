//! Slices, ranges, counters and ids, and their limits.

use std::thread;
use std::time::Duration;

use rocfetto::{Arg, Builder, Timestamp, Tracer, Unit};
use testbed::{Perfetto, Run};

use crate::{Log, TRACE, to_file};

#[test]
fn tracers_in_one_process_share_nothing() {
    let ((first, first_log), (second, second_log)) = (Log::tracer(), Log::tracer());
    let (a, b) = (first.category("a"), second.category("b"));
    let _id = first.external_id(5);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..500 {
                    let _outer = a.slice("of the first").enter();
                    b.slice("of the second").enter().end();
                }
            });
        }
    });
    b.slice(first.name("foreign")).instant();
    assert_eq!(first.finish().unwrap().host_slices, 2000);
    a.slice("too late").instant();
    b.slice("still on").instant();
    assert_eq!(second.finish().unwrap().host_slices, 2002);
    assert_eq!(first_log.all("of the first").len(), 2000);
    assert_eq!(second_log.all("of the second").len(), 2000);
    assert_eq!(second_log.one("(a name of another tracer)").args, "");
}

#[test]
fn a_slice_that_is_ended_through_another_tracer_ends_nothing_there() {
    let ((first, _), (second, log)) = (Log::tracer(), Log::tracer());
    let (a, b) = (first.category("a"), second.category("b"));
    let own = b.slice("own").enter();
    b.end(a.slice("foreign").begin(), &[]);
    own.end();
    assert_eq!(second.finish().unwrap().unfinished, 0);
    assert_eq!(log.one("own").args, "");
}

#[test]
fn external_ids_nest_and_reach_the_work() {
    let (tracer, log) = Log::tracer();
    let (calls, id) = (tracer.category("calls"), tracer.correlation_id());
    {
        let _outer = tracer.external_id(1);
        let inner = tracer.external_id(2);
        calls.slice("launch").launches(id).enter().end();
        thread::scope(|scope| drop(scope.spawn(|| calls.slice("other thread").instant())));
        drop(inner);
        calls.slice("outer").instant();
    }
    calls.slice("none").instant();
    let (queue, now) = (tracer.device(0, "GPU").queue(0, "Queue"), Timestamp::now());
    let work = calls.work(&queue, "kernel").launched_by(id);
    work.record(now..now + Duration::from_micros(1));
    tracer.finish().unwrap();
    let args = ["launch", "other thread", "outer", "none"].map(|name| log.one(name).args);
    assert_eq!(args, ["corr_id=1 external_id=2", "", "external_id=1", ""]);
    assert!(log.one("kernel").args.ends_with("external_id=2"));
}

#[test]
fn external_ids_may_be_dropped_in_any_order() {
    let (tracer, log) = Log::tracer();
    let calls = tracer.category("calls");
    let (outer, inner) = (tracer.external_id(1), tracer.external_id(2));
    drop(outer);
    calls.slice("inner lives").instant();
    drop(inner);
    calls.slice("none lives").instant();
    tracer.finish().unwrap();
    let args = ["inner lives", "none lives"].map(|name| log.one(name).args);
    assert_eq!(args, ["external_id=2", ""]);
}

#[test]
fn guards_dropped_in_any_order_keep_their_times_in_perfetto() {
    let run = Run::new();
    let (tracer, log) = Log::tracer_from(to_file(&run));
    let (app, mut random) = (tracer.category("app"), fastrand::Rng::with_seed(5));
    let (mut open, mut bounds) = (Vec::new(), Vec::new());
    for number in 0..300 {
        open.push((number, app.slice(&format!("{number}")).enter()));
        while !open.is_empty() && (number == 299 || random.bool()) {
            let (number, guard) = open.remove(random.usize(..open.len()));
            let before = Timestamp::now().as_nanos();
            drop(guard);
            bounds.push((number, before, Timestamp::now().as_nanos()));
        }
    }
    tracer.finish().unwrap();
    let slices = log.slices();
    for (number, before, after) in bounds {
        // The cycle counter is mapped onto the clock with a small error.
        assert!((before - 50_000..after + 50_000).contains(&slices[number].end));
    }
    let trace = Perfetto::load(run.path(TRACE));
    let rows = trace
        .check()
        .query("SELECT ts, dur FROM slice WHERE category = 'app' ORDER BY ts");
    let imported = rows
        .iter()
        .map(|row| (row.int("ts") as u64, row.int("dur") as u64));
    assert!(imported.eq(slices.iter().map(|it| (it.start, it.end - it.start))));
}

#[test]
fn a_range_may_end_on_another_thread_with_new_arguments() {
    let (tracer, log) = Log::tracer();
    let app = tracer.category("app");
    let args = [Arg::new("state", "queued"), Arg::new("id", 3)];
    let range = app.slice("request").args(&args).start_range();
    app.slice("meanwhile").instant();
    let end = move || range.end_with(&[Arg::new("state", "served"), Arg::new("bytes", 9)]);
    thread::spawn(end).join().unwrap();
    assert_eq!(tracer.finish().unwrap().unfinished, 0);
    let (range, meanwhile) = (log.one("request"), log.one("meanwhile"));
    assert_eq!(range.args, "state=served id=3 bytes=9");
    assert!(range.start <= meanwhile.start && meanwhile.end <= range.end);
    assert_ne!(range.track, meanwhile.track);
}

#[test]
fn equal_counters_share_a_track() {
    let run = Run::new();
    let tracer = to_file(&run).build().unwrap();
    let app = tracer.category("app");
    let _main = app.slice("main").enter();
    app.counter("queued", Unit::Count).set(1.0);
    let again = app.counter("queued", Unit::Count);
    thread::spawn(move || again.set(2.5)).join().unwrap();
    assert_eq!(tracer.finish().unwrap().samples, 2);
    let row = Perfetto::load(run.path(TRACE)).check().row(
        "SELECT count(DISTINCT track_id) AS tracks, group_concat(value) AS seen
         FROM (SELECT * FROM counter ORDER BY ts)",
    );
    assert_eq!((row.int("tracks"), row.text("seen")), (1, "1.0,2.5"));
}

#[test]
fn a_pause_keeps_what_had_begun_and_its_work() {
    let (tracer, log) = Log::tracer_from(Tracer::builder().start_paused(true));
    let (app, queue) = (
        tracer.category("app"),
        tracer.device(0, "GPU").queue(0, "Queue"),
    );
    let before = app.slice("begun before the start").enter();
    tracer.resume();
    before.end();
    let (heard, unheard) = (tracer.correlation_id(), tracer.correlation_id());
    let open = app.slice("open at the pause").launches(heard).enter();
    tracer.pause();
    assert!(!app.is_enabled());
    open.end();
    app.slice("launch while paused").launches(unheard).instant();
    app.counter("paused", Unit::Count).set(1.0);
    let now = Timestamp::now();
    for (name, id) in [
        ("its work", Some(heard)),
        ("other", Some(unheard)),
        ("no id", None),
    ] {
        app.work(&queue, name).launched_by(id).record(now..now);
    }
    let report = tracer.finish().unwrap();
    assert_eq!(log.names(), ["open at the pause", "its work"]);
    assert_eq!((report.unfinished, report.samples, report.lost), (0, 0, 0));
    tracer.resume();
    assert!(!app.is_enabled());
}

#[test]
fn of_a_paused_start_and_a_period_the_later_counts() {
    let records = |builder: Builder| Log::tracer_from(builder).0.category("app").is_enabled();
    let at_once = |builder: Builder| builder.period(Duration::ZERO, Duration::MAX, 1);
    assert!(!records(at_once(Tracer::builder()).start_paused(true)));
    assert!(records(at_once(Tracer::builder().start_paused(true))));
}

#[test]
fn handles_can_be_shared_between_threads() {
    use rocfetto::{Category, Counter, Device, OpenRange, Queue, Ticks, config, layer, rocm};
    fn is_shared<T: Send + Sync + 'static>() {}
    is_shared::<(Tracer, Category, Counter, Device, Queue<Ticks>, OpenRange)>();
    is_shared::<(
        layer::Layer,
        rocm::Forwarder,
        rocm::Options,
        config::TraceConfig,
    )>();
    is_shared::<(rocfetto::Error, rocm::AttachError, config::Error)>();
}

#[test]
fn a_disabled_category_records_nothing_of_any_kind() {
    let (tracer, log) = Log::tracer_from(Tracer::builder().disable("debug*").enable("debug_io"));
    let (off, now) = (tracer.category("debug_cache"), Timestamp::now());
    off.slice("guard").enter().end();
    off.end(off.slice("pair").begin(), &[]);
    off.slice("range").start_range().end();
    off.slice("told").record(now..now);
    off.slice("instant").instant();
    off.counter("counter", Unit::Count).set(1.0);
    let queue = tracer.device(0, "GPU").queue(0, "Queue");
    off.work(&queue, "work").record(now..now);
    tracer.category("debug_io").slice("on").instant();
    let report = tracer.finish().unwrap();
    assert_eq!(log.names(), ["on"]);
    assert_eq!((report.samples, report.lost), (0, 0));
}

#[test]
fn arguments_text_and_depth_stop_at_their_limits() {
    let (tracer, log) = Log::tracer();
    let (app, key) = (tracer.category("app"), tracer.name("k"));
    app.slice("many").args(&[Arg::new(key, 1); 40]).instant();
    let long = "€".repeat(5000);
    let (name, args) = (tracer.name("long"), [Arg::new(key, &long)]);
    app.slice(name).args(&args).instant();
    let deep: Vec<_> = (0..200).map(|_| app.slice("deep").enter()).collect();
    deep.into_iter().rev().for_each(drop);
    let report = tracer.finish().unwrap();
    assert_eq!(log.one("many").args, ["k=1"; 32].join(" "));
    assert_eq!(log.one("long").args, format!("k={}", "€".repeat(4096 / 3)));
    assert_eq!(
        (log.all("deep").len(), report.lost, report.unfinished),
        (180, 20, 0)
    );
}

#[test]
fn names_past_the_limit_show_a_placeholder_and_text_still_works() {
    let (tracer, log) = Log::tracer();
    let app = tracer.category("app");
    let names: Vec<_> = (0..33_000).map(|n| tracer.name(&n.to_string())).collect();
    app.slice(names[32_000]).instant();
    app.slice(names[32_999]).instant();
    app.slice("plain").instant();
    tracer.finish().unwrap();
    assert_eq!(log.names(), ["32000", "(too many names)", "plain"]);
}

#[test]
fn extreme_and_reversed_times_give_a_trace_that_opens() {
    let run = Run::new();
    let tracer = to_file(&run).build().unwrap();
    let (app, at) = (tracer.category("app"), Timestamp::from_nanos);
    let queue = tracer.device(u16::MAX, "GPU").queue(u32::MAX, "Queue");
    for time in [at(900)..at(400), at(0)..at(0), at(1000)..at(u64::MAX)] {
        app.slice("call").record(time.clone());
        app.work(&queue, "work").record(time);
    }
    tracer.finish().unwrap();
    let trace = Perfetto::load(run.path(TRACE));
    assert_eq!(
        trace
            .check()
            .count("slice WHERE category = 'app' AND dur >= 0"),
        6
    );
    assert_eq!(trace.count("slice WHERE ts = 400 AND dur = 500"), 2);
}

#[test]
fn a_wait_says_what_it_waited_for() {
    let run = Run::new();
    let (tracer, log) = Log::tracer_from(to_file(&run));
    let (app, device) = (tracer.category("app"), tracer.device(3, "NPU"));
    let queue = device.queue(5, "Compute");
    app.slice("drain").waits_for_queue(&queue).enter().end();
    let now = Timestamp::now();
    app.slice("idle").waits_for_device(&device).record(now..now);
    let own = [Arg::new("device", 3)];
    let slice = app.slice("told").args(&own);
    slice.waits_for_device(&device).enter().end();
    tracer.finish().unwrap();

    assert_eq!(log.one("drain").args, "waits_for=queue device=3 queue=5");
    assert_eq!(log.one("idle").args, "waits_for=device device=3");
    assert_eq!(log.one("told").args, "device=3 waits_for=device");
    let waits = "slice WHERE extract_arg(arg_set_id, 'debug.waits_for') = 'queue'
        AND extract_arg(arg_set_id, 'debug.queue') = 5";
    assert_eq!(Perfetto::load(run.path(TRACE)).check().count(waits), 1);
}
