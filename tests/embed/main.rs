//! The embedding API, used as an embedder would, and its examples.

mod after_the_fact;
mod attach;
mod examples;
mod forward;
#[path = "../../examples/support/hip.rs"]
mod hip;
mod layer;
mod outputs;
mod outside;
mod recording;
mod run_tracer;

use std::sync::{Arc, Mutex};

use rocfetto::event::{Event, TrackId};
use rocfetto::{Builder, Tracer};
use testbed::{Command, Perfetto, Rocm, Run, Work};

/// A slice or instant, as a sink got it.
#[derive(Clone, Debug)]
struct Seen {
    category: String,
    name: String,
    track: TrackId,
    start: u64,
    end: u64,
    /// As in `a=1 b=text`.
    args: String,
    has_arrow: bool,
}

/// What a sink has got so far.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Seen>>>);

impl Log {
    /// A tracer whose only output is a new log.
    fn tracer() -> (Tracer, Self) {
        Self::tracer_from(Tracer::builder())
    }

    fn tracer_from(builder: Builder) -> (Tracer, Self) {
        let log = Self::default();
        let slices = Arc::clone(&log.0);
        let sink = move |event: Event<'_>| {
            if let Event::Slice(slice) | Event::Instant(slice) = event {
                let args = slice
                    .args
                    .iter()
                    .map(|arg| format!("{}={}", arg.key, arg.value));
                slices.lock().unwrap().push(Seen {
                    category: slice.category.into(),
                    name: slice.name.into(),
                    track: slice.track,
                    start: slice.start,
                    end: slice.end(),
                    args: args.collect::<Vec<_>>().join(" "),
                    has_arrow: slice.flow_in.is_some(),
                });
            }
        };
        (builder.sink(sink).build().unwrap(), log)
    }

    /// In the order of their starts.
    fn slices(&self) -> Vec<Seen> {
        let mut slices = self.0.lock().unwrap().clone();
        slices.sort_by_key(|slice| slice.start);
        slices
    }

    fn names(&self) -> Vec<String> {
        self.slices().into_iter().map(|slice| slice.name).collect()
    }

    fn all(&self, name: &str) -> Vec<Seen> {
        let slices = self.slices().into_iter();
        slices.filter(|slice| slice.name == name).collect()
    }

    #[track_caller]
    fn one(&self, name: &str) -> Seen {
        match &self.all(name)[..] {
            [slice] => slice.clone(),
            other => panic!("not one {name}: {other:?} among {:?}", self.names()),
        }
    }
}

const TRACE: &str = "out.perfetto-trace";
const CHILD: &str = "EMBED_TEST_CHILD";

/// A tracer that writes to the run's `TRACE`.
fn to_file(run: &Run) -> Builder {
    Tracer::builder()
        .file(run.path(TRACE))
        .spool_dir(run.path("spools"))
}

/// Whether this is the process that [`as_child`] started.
fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// The calling test once more, in a process of its own, on a runtime and the virtual GPU.
fn as_child(run: &Run, rocm: Rocm) -> Command {
    let mut command = run.command_on(rocm, std::env::current_exe().unwrap());
    let test = std::thread::current().name().unwrap().to_owned();
    command.args([&test, "--exact", "--nocapture"]);
    command.env(CHILD, code_object());
    command
}

/// The kernel of the examples.
fn code_object() -> String {
    std::env::var(CHILD).unwrap_or_else(|_| {
        let path = Rocm::V6_4.code_object("examples/hip/scale.hip", &[]);
        path.into_os_string().into_string().unwrap()
    })
}

/// The trace has just these kernels, at their true times, each with one arrow from its own launch.
#[track_caller]
fn assert_true_kernels<'a>(trace: &Perfetto, truth: impl Iterator<Item = &'a Work>) {
    let kernels = trace.check().query(
        "SELECT kernel.ts, kernel.dur, extract_arg(kernel.arg_set_id, 'debug.grid_size') AS items
         FROM slice kernel JOIN flow ON slice_in = kernel.id JOIN slice call ON call.id = slice_out
         WHERE kernel.name = 'twice(float*)' AND call.name = 'hipModuleLaunchKernel' ORDER BY 1",
    );
    let truth: Vec<_> = truth.collect();
    assert!(!truth.is_empty());
    assert_eq!(
        trace.count("slice WHERE name = 'twice(float*)'"),
        truth.len()
    );
    assert_eq!(kernels.len(), truth.len());
    for (kernel, work) in kernels.iter().zip(truth) {
        let error = (kernel.int("ts") - work.start).abs();
        let error = error.max((kernel.int("dur") - work.duration()).abs());
        assert!(error <= 1000, "{kernel:?} is not {work:?}");
        assert_eq!(kernel.int("items"), work.amount as i64);
    }
}
