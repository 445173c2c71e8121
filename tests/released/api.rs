//! A program written against all of the released Rust API. It passes by compiling, so its types
//! are spelled out.
#![allow(dead_code, clippy::type_complexity)]

use std::ffi::{c_char, c_void};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Read, Write};
use std::num::NonZeroU32;
use std::ops::{Add, Deref, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use rocfetto::config::{self, TraceConfig, Warning};
use rocfetto::dump::{Detail, Dump};
use rocfetto::event::{
    self, Argument, Event, FlowId, MissingWork, Process, Sample, Slice, Track, TrackId, TrackKind,
    argument, category,
};
use rocfetto::layer::Layer;
use rocfetto::read::{self, ReadOutcome};
use rocfetto::rocm::{self, AttachError, Forwarder, Options};
use rocfetto::{
    Arg, Builder, Category, CorrelationId, Counter, Device, DeviceTime, Error, ExternalIdGuard,
    Name, OpenRange, OpenSlice, Queue, Report, RunRange, RunTracer, Sink, SliceBuilder, SliceGuard,
    Stream, Text, Ticks, Timestamp, Tracer, Unit, Value, WorkBuilder,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// `implement!([Trait + Trait]: Type, Type)` compiles if each type has all the traits.
macro_rules! implement {
    ([$($traits:tt)+]: $($type:ty),+) => {
        const _: () = {
            const fn check<T: $($traits)+>() {}
            $(check::<$type>();)+
        };
    };
}

implement!([Debug + Unpin]: Builder, ExternalIdGuard, OpenSlice, SliceGuard);
implement!([Send]: Builder);
implement!([Debug + Unpin]: RunRange);
implement!([Clone + Debug + Send + Sync + Unpin]: ReadOutcome);
implement!([Copy + Debug + Send + Sync + Unpin]: RunTracer, Stream, Stream<Ticks>);
implement!([Deref<Target = Queue<Ticks>>]: Stream<Ticks>);
implement!([Debug + Send + Sync + Unpin]: Error, Forwarder, Layer, OpenRange);
implement!([Clone + Debug + Send + Sync + Unpin]:
    Tracer, Category, Counter, Device, Device<Ticks>, Options, AttachError, TraceConfig, Warning,
    config::Error, Dump, Report, MissingWork, Track, TrackKind, Process);
implement!([Copy + Debug + Send + Sync + Unpin]:
    Arg, Argument, CorrelationId, Detail, Event, FlowId, Name, Queue, Queue<Ticks>, Sample, Slice,
    SliceBuilder, Text, Ticks, Timestamp, TrackId, Unit, Value, WorkBuilder<Timestamp>);
implement!([UnwindSafe + RefUnwindSafe]:
    Arg, CorrelationId, Dump, Event, Name, Queue, Report, Text, Timestamp, TraceConfig, Track);
implement!([PartialEq]: Argument, Event, Sample, Slice, Track, TrackKind, Value);
implement!([Eq]: AttachError, Detail, Dump, MissingWork, Process, Report);
implement!([Eq + Hash]: CorrelationId, Name, Unit);
implement!([Ord + Hash]: FlowId, Ticks, Timestamp, TrackId);
implement!([Default]: Options, Process, Report, TraceConfig);
implement!([Display]: Dump, MissingWork, Report, Value, Warning);
implement!([std::error::Error]: AttachError, Error, config::Error);
implement!([Serialize + DeserializeOwned]:
    MissingWork, Process, Report, Track, TrackId, TrackKind, Unit);
implement!([DeviceTime]: Ticks, Timestamp);
implement!([Add<Duration, Output = Timestamp>]: Timestamp);
implement!([FromStr<Err = config::Error>]: TraceConfig);
implement!([Into<io::Error>]: Error);
implement!([Into<Text<'static>>]: Name, &str, &String);
implement!([Into<Value<'static>>]:
    bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, &str, &String);
implement!([Sink]: fn(Event<'_>), OwnSink);
implement!([tracing_subscriber::Layer<tracing_subscriber::Registry>]: Layer);

const NANOS: u64 = Timestamp::from_nanos(1).as_nanos();
const ID: u64 = CorrelationId::new(1).unwrap().get();

/// `flush` has a default.
struct OwnSink;

impl event::Sink for OwnSink {
    fn event(&mut self, _: Event<'_>) -> io::Result<()> {
        Ok(())
    }
}

fn builder(path: impl AsRef<Path>, out: impl Write + Send + 'static, sink: &mut dyn Sink) {
    let _: io::Result<()> = sink.flush();
    let builder: Builder = Tracer::builder().file(&path).spool_dir(&path).writer(out);
    let _: Builder = builder.sink(OwnSink).sink(|_: Event<'_>| {});
    let _: [fn(Builder, &str) -> Builder; 3] =
        [Builder::disable, Builder::enable, Builder::process_name];
    let _: [fn(Builder, bool) -> Builder; 3] = [
        Builder::compress,
        Builder::correct_skew,
        Builder::start_paused,
    ];
    let _: [fn(Builder, u64) -> Builder; 2] = [Builder::flight_recorder, Builder::size_limit];
    let _: fn(Builder, u32) -> Builder = Builder::rank;
    let _: fn(Builder, Duration) -> Builder = Builder::flush_period;
    let _: fn(Builder, u64, Option<NonZeroU32>) -> Builder = Builder::rotate;
    let _: fn(Builder, Duration, Duration, u32) -> Builder = Builder::period;
    let _: fn(Builder, &TraceConfig) -> Builder = Builder::config;
    let _: fn(Builder) -> Result<Tracer, Error> = Builder::build;
}

fn tracer(tracer: &Tracer, path: impl AsRef<Path>) {
    let _: Result<Tracer, Error> = Tracer::to_file(&path);
    let _: Result<Report, Error> = tracer.snapshot(&path);
    let _: fn(&Tracer, &str) -> Category = Tracer::category;
    let _: fn(&Tracer, &str) -> Name = Tracer::name;
    let _: fn(&Tracer, u16, &str) -> Device<Timestamp> = Tracer::device;
    let _: fn(&Tracer, u16, &str, u64, Ticks, Timestamp) -> Device<Ticks> =
        Tracer::device_with_clock;
    let _: fn(&Tracer) -> CorrelationId = Tracer::correlation_id;
    let _: fn(&Tracer, u64) -> ExternalIdGuard<'_> = Tracer::external_id;
    let _: [fn(&Tracer); 2] = [Tracer::pause, Tracer::resume];
    let _: fn(&Tracer) -> Result<(), Error> = Tracer::flush;
    let _: fn(&Tracer) -> Result<Report, Error> = Tracer::finish;
    let _: fn(&Error) -> io::ErrorKind = Error::kind;
    let _: fn(&Error) -> Option<&Report> = Error::report;
}

fn host<'c, 'a, T>(
    category: &'c Category,
    (device, queue): (&Device<T>, &Queue<T>),
    name: impl Into<Text<'a>> + Copy,
    value: impl Into<Value<'a>>,
    args: &'a [Arg<'a>],
    id: CorrelationId,
) {
    let _: [Arg<'a>; 2] = [Arg::new(name, value), Arg::text(name, name)];
    let slice: SliceBuilder<'c, 'a> = category.slice(name).args(args).projected();
    let slice = slice.correlation(id).launches(id);
    let slice: SliceBuilder<'c, 'a> = slice.waits_for_queue(queue).waits_for_device(device);
    let guards: [SliceGuard<'c>; 2] = [slice.enter(), slice.enter()];
    let [first, second] = guards;
    first.end();
    second.end_with(args);
    let _: OpenSlice = slice.begin();
    let _: OpenRange = slice.start_range();
    slice.record(Timestamp::now()..Timestamp::now());
    slice.instant();
    slice.instant_at(Timestamp::now());
    let _: fn(OpenRange) = OpenRange::end;
    let _: fn(OpenRange, &[Arg<'_>]) = OpenRange::end_with;
    let _: fn(&Category, OpenSlice, &[Arg<'_>]) = Category::end;
    let _: fn(&Category) -> bool = Category::is_enabled;
    let _: fn(&Category, &str, Unit) -> Counter = Category::counter;
    let _: fn(&Category, &Device<T>, &str, Unit) -> Counter = Category::device_counter;
    let _: fn(&Counter, f64) = Counter::set;
    let _: fn(&Counter, Timestamp, f64) = Counter::set_at;
}

fn device<'c, 'a, T: DeviceTime>(
    category: &'c Category,
    queue: &Queue<T>,
    args: &'a [Arg<'a>],
    id: CorrelationId,
    time: Range<T>,
) {
    let _: fn(&Device<T>, u32, &str) -> Queue<T> = Device::queue;
    let _: fn(&Device<Ticks>, Ticks, Timestamp) = Device::clock_pair;
    let _: u64 = Ticks(1).0;
    let work: WorkBuilder<'c, 'a, T> = category.work(queue, "name").args(args);
    work.launched_by(id).launched_by(None).record(time);
}

fn streams_and_waits<'c, 'a, T>(
    slice: SliceBuilder<'c, 'a>,
    stream: &Stream<T>,
    (category, open, guard): (&Category, &OpenSlice, &SliceGuard<'_>),
    id: CorrelationId,
) {
    let _: fn(&Device<T>, u16, &str) -> Stream<T> = Device::stream;
    let _: [SliceBuilder<'c, 'a>; 5] = [
        slice.stream(stream),
        slice.waits_for_stream(stream),
        slice.marks_event(stream, 1_u64),
        slice.waits_for_event(1_u64),
        slice.waits_for_own_work(),
    ];
    slice.record_on_thread(1_u32, Timestamp::now()..Timestamp::now());
    let _: fn(&Tracer, u32, &str) = Tracer::name_thread;
    category.set_launch(open, id);
    category.set_launch(open, None);
    guard.set_launch(id);
    guard.set_launch(None);
}

fn run_tracer(run: RunTracer, path: impl AsRef<Path>) {
    let _: fn() -> Option<RunTracer> = RunTracer::find;
    let _: fn(RunTracer) -> bool = RunTracer::is_recording;
    let _: fn(RunTracer, &str, &[(&str, Value<'_>)]) -> RunRange = RunTracer::range;
    let _: fn(RunTracer, &str, &[(&str, Value<'_>)]) = RunTracer::mark;
    let _: fn(RunTracer, &str, Unit, f64) = RunTracer::counter;
    let _: [fn(RunTracer); 2] = [RunTracer::pause, RunTracer::resume];
    let _: Result<(), Error> = run.snapshot(path);
}

fn reading(path: impl AsRef<Path>, input: impl Read, sink: &mut dyn Sink, outcome: ReadOutcome) {
    let _: [io::Result<ReadOutcome>; 2] = [read::file(path, sink), read::stream(input, sink)];
    let _: (bool, Vec<Track>) = (outcome.cut_off, outcome.unfinished);
}

const CATEGORIES: [&str; 7] = [
    category::HIP_API,
    category::HSA_API,
    category::MARKER_API,
    category::KERNEL_DISPATCH,
    category::MEMORY_COPY,
    category::BARRIER,
    category::CPU_OP,
];
const ARGUMENTS: [&str; 15] = [
    argument::CORR_ID,
    argument::EXTERNAL_ID,
    argument::COPY_BYTES,
    argument::DEVICE,
    argument::QUEUE,
    argument::STREAM,
    argument::EVENT,
    argument::GRAPH_ID,
    argument::GRAPH_NODE,
    argument::GRAPH_LAYER,
    argument::STACK,
    argument::UNFINISHED,
    argument::ERROR,
    argument::WAITS_FOR,
    argument::MARKS_EVENT,
];

fn events<'a>(event: Event<'a>, track: Track, process: Process, report: event::Report) {
    match event {
        Event::Track(&Track { .. }) | Event::TrackClosed(TrackId { .. }) => {}
        Event::Slice(slice) | Event::Instant(slice) => {
            let _: (TrackId, u32) = (slice.track, slice.lane);
            let _: [&'a str; 3] = [slice.category, slice.name, slice.args[0].key];
            let _: [u64; 3] = [slice.start, slice.duration, slice.end()];
            let _: &'a [Argument<'a>] = slice.args;
            let _: [Option<FlowId>; 2] = [slice.flow_in, slice.flow_out];
            let _: [Option<event::Value<'a>>; 2] = [slice.arg("key"), Some(slice.args[0].value)];
        }
        Event::Sample(sample) => {
            let _: (TrackId, u64, f64) = (sample.track, sample.time, sample.value);
        }
        Event::Finished(TrackId { .. }, &Report { .. }) => {}
        _ => {}
    }
    let _: fn(FlowId) -> u64 = FlowId::get;
    let _: fn(TrackId) -> u64 = TrackId::get;
    let _: (TrackId, Option<TrackId>) = (track.id, track.parent);
    let _: (String, TrackKind) = (track.name, track.kind);
    let _: fn(Process) -> TrackKind = TrackKind::Process;
    let _: [fn(u32) -> TrackKind; 4] = [
        TrackKind::Thread,
        TrackKind::Device,
        TrackKind::Stream,
        TrackKind::Queue,
    ];
    let _: [TrackKind; 2] = [TrackKind::Counter(Unit::Count), TrackKind::Other];
    let _: [event::Unit; 3] = [Unit::Count, Unit::Bytes, Unit::Nanoseconds];
    let _: [Unit; 4] = [Unit::Watts, Unit::Hertz, Unit::Celsius, Unit::Percent];
    let _: (u32, Vec<String>, String) = (process.pid, process.command, process.host);
    let _: (Option<u32>, Option<i64>) = (process.rank, process.realtime_offset);

    let _: [fn(u64) -> Value<'a>; 2] = [Value::Unsigned, Value::Pointer];
    let _ = [Value::Bool(true), Value::Signed(1_i64), Value::Float(1_f64)];
    let _: Option<u64> = Value::Text("text").as_u64();

    let _: [u64; 16] = [
        report.host_slices,
        report.kernels,
        report.copies,
        report.barriers,
        report.samples,
        report.lost,
        report.unfinished,
        report.unlinked,
        report.shifted,
        report.max_shift_ns,
        report.clamped,
        report.evicted_launches,
        report.evicted_ranges,
        report.cpu_samples,
        report.lost_cpu_events,
        report.unwatched_threads,
    ];
    let mut missing: Vec<MissingWork> = report.missing;
    let work = missing.remove(0);
    let _: (String, Option<u32>, u64) = (work.name, work.stream, work.count);
}

fn config_dump_and_layer(dump: &Dump, path: impl AsRef<Path>) {
    let _: Result<TraceConfig, config::Error> = TraceConfig::load(&path);
    let _: fn(&TraceConfig) -> &[Warning] = TraceConfig::warnings;
    let _: fn(&Warning) -> usize = Warning::line;
    let _: fn(&config::Error) -> Option<usize> = config::Error::line;

    let _: io::Result<Dump> = Dump::from_file(&path, Detail::Full);
    let _: io::Result<Dump> = Dump::from_bytes(&[0_u8], Detail::NoTimes);
    let _: fn(&Dump, &str) -> Option<String> = Dump::diff;
    dump.assert_golden(path);

    let _: fn(&Tracer) -> Layer = Layer::new;
    let _: fn(Layer, &str) -> Layer = Layer::with_category;
}

fn rocm(error: AttachError) {
    let _: fn(&Tracer, &Options) -> Result<(), AttachError> = rocm::attach;
    let _: fn() -> Options = Options::new;
    let _: [fn(Options, &str) -> Options; 2] = [Options::include_api, Options::exclude_api];
    let _: [fn(Options, bool) -> Options; 4] = [
        Options::barriers,
        Options::call_stacks,
        Options::mangled_kernels,
        Options::truncate_kernels,
    ];
    let _: fn(&Tracer, &Options) -> Result<Forwarder, AttachError> = Forwarder::new;
    let _: unsafe fn(&Forwarder, u32, u32, *const c_void) = Forwarder::api_callback;
    let _: unsafe fn(&Forwarder, *const c_char, *const c_char) = Forwarder::activity_buffer;
    let _: fn(&Forwarder) = Forwarder::wait_for_records;
    let _ = [
        AttachError::HipNotLoaded,
        AttachError::Launched,
        AttachError::AlreadyAttached,
        AttachError::Finished,
    ];
    if let AttachError::UnknownHip {
        library, reason, ..
    } = error
    {
        let _: (PathBuf, String) = (library, reason);
    }
}
