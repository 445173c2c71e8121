//! Files, writers and sinks, and what happens when they fail.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use rocfetto::dump::{Detail, Dump};
use rocfetto::event::Event;
use rocfetto::{Sink, Tracer};
use testbed::{Perfetto, Run};

use crate::{Log, TRACE, to_file};

fn mark(tracer: &Tracer, name: &str) {
    tracer.category("app").slice(name).instant();
}

fn dump(run: &Run) -> String {
    Dump::from_file(run.path(TRACE), Detail::NoTimes)
        .unwrap()
        .to_string()
}

/// Takes `room` bytes or events, and then fails or panics.
struct Breaking {
    room: usize,
    panics: bool,
}

impl Breaking {
    fn take(&mut self, amount: usize) -> io::Result<usize> {
        assert!(amount <= self.room || !self.panics, "a planned panic");
        self.room = self
            .room
            .checked_sub(amount)
            .ok_or(ErrorKind::StorageFull)?;
        Ok(amount)
    }
}

impl Write for Breaking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.take(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Breaking {
    fn event(&mut self, _: Event<'_>) -> io::Result<()> {
        self.take(1).map(drop)
    }
}

#[test]
fn a_flush_reaches_through_a_buffered_writer_and_a_sink_beside_it() {
    let run = Run::new();
    let file = BufWriter::new(std::fs::File::create(run.path(TRACE)).unwrap());
    let (tracer, log) = Log::tracer_from(Tracer::builder().writer(file));
    mark(&tracer, "first");
    tracer.flush().unwrap();
    assert!(dump(&run).contains("first"));
    assert_eq!(log.names(), ["first"]);
    mark(&tracer, "second");
    tracer.finish().unwrap();
    assert_eq!(log.names(), ["first", "second"]);
    let trace = Perfetto::load(run.path(TRACE));
    assert_eq!(trace.check().count("slice WHERE category = 'app'"), 2);
}

#[test]
fn a_second_finish_gives_the_same_answer_and_changes_nothing() {
    let run = Run::new();
    let tracer = to_file(&run).build().unwrap();
    mark(&tracer, "kept");
    let (report, file) = (
        tracer.finish().unwrap(),
        std::fs::read(run.path(TRACE)).unwrap(),
    );
    mark(&tracer, "too late");
    tracer.flush().unwrap();
    assert_eq!(
        (report.host_slices, &report),
        (1, &tracer.clone().finish().unwrap())
    );
    drop(tracer);
    assert_eq!(std::fs::read(run.path(TRACE)).unwrap(), file);
    let mut folders = run.path("spools").read_dir().unwrap().flatten();
    assert!(folders.all(|folder| folder.path().read_dir().unwrap().count() == 0));
}

#[test]
fn the_last_clone_ends_the_trace_whatever_handles_remain() {
    let (sender, ended) = mpsc::channel();
    let sink = move |event: Event<'_>| {
        if let Event::Finished(_, report) = event {
            sender.send(report.host_slices).unwrap();
        }
    };
    let tracer = Tracer::builder().sink(sink).build().unwrap();
    let (clone, app) = (tracer.clone(), tracer.category("app"));
    drop(tracer);
    app.slice("between the drops").instant();
    drop(clone);
    assert_eq!((ended.try_recv(), app.is_enabled()), (Ok(1), false));
}

#[test]
fn a_broken_sink_is_reported_and_spares_the_other_outputs() {
    for (panics, kind) in [(false, ErrorKind::StorageFull), (true, ErrorKind::Other)] {
        let run = Run::new();
        let (tracer, log) = Log::tracer_from(to_file(&run).sink(Breaking { room: 1, panics }));
        mark(&tracer, "first");
        assert_eq!(tracer.flush().unwrap_err().kind(), kind);
        mark(&tracer, "second");
        let error = tracer.finish().unwrap_err();
        let report = error.report().unwrap();
        assert_eq!(
            (error.kind(), report.host_slices, report.lost),
            (kind, 2, 0)
        );
        assert_eq!(log.names(), ["first", "second"]);
        assert!(dump(&run).contains("second"));
    }
}

#[test]
fn a_broken_writer_is_reported_with_what_it_lost() {
    for (panics, kind) in [(false, ErrorKind::StorageFull), (true, ErrorKind::Other)] {
        let builder = Tracer::builder().compress(false);
        let (tracer, log) = Log::tracer_from(builder.writer(Breaking { room: 3000, panics }));
        mark(&tracer, "fits");
        tracer.flush().unwrap();
        mark(&tracer, &"does not fit ".repeat(300));
        let error = tracer.finish().unwrap_err();
        let report = error.report().unwrap();
        assert_eq!(
            (error.kind(), report.host_slices, report.lost),
            (kind, 1, 1)
        );
        assert!(error.to_string().starts_with("cannot write the trace: "));
        assert_eq!(
            log.slices()
                .iter()
                .filter(|it| it.category == "app")
                .count(),
            2
        );
    }
}

#[test]
fn an_output_that_cannot_start_is_an_error_at_once() {
    let run = Run::new();
    let error = Tracer::to_file(run.write("file", "").join("trace")).unwrap_err();
    assert!(
        error.to_string().contains("file/trace: Not a directory"),
        "{error}"
    );
    let full = Breaking {
        room: 0,
        panics: false,
    };
    let error = Tracer::builder().writer(full).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::StorageFull);
    let error = Tracer::builder().build().unwrap_err();
    assert_eq!(
        error.to_string(),
        "a tracer needs a file, a writer or a sink"
    );
}

#[test]
fn a_second_tracer_does_not_overwrite_a_file_in_use() {
    let run = Run::new();
    let first = to_file(&run).build().unwrap();
    mark(&first, "kept");
    first.flush().unwrap();
    assert!(to_file(&run).build().is_err());
    first.finish().unwrap();
    assert!(dump(&run).contains("kept"));
}

#[test]
fn a_sink_that_flushes_its_own_tracer_is_refused() {
    let (own, answer) = (
        Arc::new(OnceLock::<Tracer>::new()),
        Arc::new(Mutex::new(None)),
    );
    let (seen_own, seen_answer) = (Arc::clone(&own), Arc::clone(&answer));
    let sink = move |event: Event<'_>| {
        if let (Event::Instant(_), Some(tracer)) = (event, seen_own.get()) {
            *seen_answer.lock().unwrap() = tracer.flush().err().map(|error| error.kind());
        }
    };
    let tracer = own.get_or_init(|| Tracer::builder().sink(sink).build().unwrap());
    mark(tracer, "event");
    tracer.finish().unwrap();
    assert_eq!(*answer.lock().unwrap(), Some(ErrorKind::Deadlock));
}

#[cfg(feature = "cli")]
#[test]
fn recover_finishes_the_trace_of_a_killed_embedder() {
    if crate::is_child() {
        let tracer = Tracer::builder()
            .file(TRACE)
            .spool_dir("spools")
            .build()
            .unwrap();
        let app = tracer.category("app");
        let _open = app.slice("open at the kill").enter();
        (0..5000).for_each(|_| app.slice("step").enter().end());
        // SAFETY: the call takes no pointers.
        unsafe { libc::raise(libc::SIGKILL) };
    }
    let run = Run::new();
    assert_eq!(
        crate::as_child(&run, testbed::Rocm::V6_3)
            .output()
            .status
            .code(),
        None
    );
    let mut recover = run.command_without_gpu(env!("CARGO_BIN_EXE_rocfetto"));
    recover
        .args(["recover", "--spool-dir", "spools", TRACE])
        .succeeds();
    let trace = Perfetto::load(run.path(TRACE));
    assert_eq!(
        trace
            .check()
            .count("slice WHERE name = 'step' AND depth = 1"),
        5000
    );
    let unfinished = "slice WHERE category = 'app' AND extract_arg(arg_set_id, 'debug.unfinished')";
    assert_eq!(trace.count(unfinished), 1);
}
