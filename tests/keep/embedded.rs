//! Rotation, the flight recorder, size limits and periods through the Rust API.

use std::io::ErrorKind;
use std::time::Duration;

use rocfetto::{Builder, Timestamp, Tracer};
use testbed::{Run, SharedBytes};

use crate::{TRACE, checked, files, without_arrow};

fn to_file(run: &Run) -> Builder {
    let builder = Tracer::builder().file(run.path(TRACE));
    builder.spool_dir(run.spool_dir())
}

/// Fills some files while one launch is in progress and another's work is yet to come.
fn straddle(tracer: &Tracer, meanwhile: impl FnOnce()) {
    let (api, gpu) = (tracer.category("api"), tracer.category("kernel_dispatch"));
    let queue = tracer.device(0, "GPU").queue(0, "Queue");
    let work = |name, id| {
        let now = Timestamp::now();
        let work = gpu.work(&queue, name).launched_by(id);
        work.record(now..now + Duration::from_nanos(10));
    };
    let (early, slow, plain) = [(); 3].map(|()| tracer.correlation_id()).into();
    api.slice("launch").launches(early).enter().end();
    let call = api.slice("launch").launches(slow).enter();
    work("of the slow launch", slow);
    tracer.flush().unwrap();
    meanwhile();
    for number in 0..10_000 {
        let scrambled = fastrand::Rng::with_seed(number).u32(..);
        api.slice(&*format!("{scrambled:x}")).enter().end();
    }
    tracer.flush().unwrap();
    call.end();
    work("of the early launch", early);
    api.slice("launch").launches(plain).enter().end();
    work("plain", plain);
}

#[test]
fn no_arrow_dangles_across_files() {
    let run = Run::new();
    let tracer = to_file(&run).rotate(128 << 10, None).build().unwrap();
    straddle(&tracer, || {});
    let report = tracer.finish().unwrap();
    let names = files(&run);
    assert!(names.len() > 1);
    let cut = names
        .iter()
        .map(|name| without_arrow(&checked(run.path(name))));
    assert_eq!(
        (cut.sum::<usize>(), report.kernels),
        (report.unlinked as usize, 3)
    );
    assert!(report.unlinked >= 2);
}

#[test]
fn a_flight_recorder_keeps_every_arrow_that_has_both_ends() {
    let run = Run::new();
    let tracer = to_file(&run).flight_recorder(64 << 10).build().unwrap();
    assert!(tracer.snapshot(run.path("out.empty")).is_err());
    straddle(&tracer, || {
        let report = tracer.snapshot(run.path("out.shot")).unwrap();
        assert_eq!((report.host_slices, report.unfinished), (2, 1));
    });
    let report = tracer.finish().unwrap();
    assert_eq!(files(&run), [TRACE, "out.shot"]);
    assert_eq!(checked(run.path("out.shot")).count("flow"), 1);

    let trace = checked(run.path(TRACE));
    assert_eq!((trace.count("flow"), without_arrow(&trace)), (1, 1));
    assert_eq!((report.kernels, report.unlinked), (2, 1));
    assert_eq!(report.host_slices, trace.count("slice") as u64 - 2);
}

#[test]
fn a_writer_takes_a_size_limit_but_no_parts() {
    let written = SharedBytes::default();
    let builder = || Tracer::builder().writer(written.clone());
    for refused in [builder().flight_recorder(1), builder().rotate(1, None)] {
        assert_eq!(refused.build().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let tracer = builder().size_limit(64 << 10).build().unwrap();
    straddle(&tracer, || {});
    let report = tracer.finish().unwrap();
    let written = written.to_vec();
    assert!(written.len() <= 64 << 10);
    let run = Run::new();
    let kept = checked(run.write(TRACE, written)).count("slice WHERE category != 'rocfetto'");
    assert_eq!(kept as u64 + report.lost, 10_006);
}

#[test]
fn periods_come_and_go() {
    let tick = Duration::from_millis(20);
    let builder = || Tracer::builder().writer(std::io::sink());
    let tracer = builder().period(tick, tick, 0).build().unwrap();
    let app = tracer.category("app");
    for wanted in [true, false, true, false] {
        let mut polls = (0..60_000).inspect(|_| std::thread::sleep(tick / 20));
        assert!(polls.any(|_| app.is_enabled() == wanted));
    }
    let waiting = builder().period(Duration::MAX, tick, 1).build().unwrap();
    assert!(!waiting.category("app").is_enabled());
}
