//! The same slice through other crates.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use perfetto_sdk::producer::{Backends, Producer, ProducerInitArgsBuilder};
use perfetto_sdk::tracing_session::TracingSession;
use perfetto_sdk::track_event::{EventContext, TrackEvent, TrackEventDebugArg, TrackEventFlow};
use perfetto_sdk::{scoped_track_event, track_event_categories};
use tracing_subscriber::layer::SubscriberExt;

use crate::Stopwatch;

track_event_categories! {
    pub mod perfetto_te_ns { ("bench", "The benchmark", []), }
}

/// A protobuf field whose content is under 128 bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

/// A slice is two packets.
fn check_packets(path: &Path, slices: u64) {
    let (bytes, mut at, mut packets) = (fs::read(path).unwrap(), 0, 0);
    while at < bytes.len() {
        let digits = bytes[at + 1..]
            .iter()
            .position(|byte| *byte < 0x80)
            .unwrap()
            + 1;
        let length = bytes[at + 1..][..digits]
            .iter()
            .rfold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        (at, packets) = (at + 1 + digits + length, packets + 1);
    }
    assert!(packets >= 2 * slices, "only {packets} packets were written");
}

pub(crate) fn perfetto_sdk(watch: &mut Stopwatch, path: &Path, slices: u64) {
    // With a smaller shared buffer it drops events.
    Producer::init(
        ProducerInitArgsBuilder::new()
            .backends(Backends::IN_PROCESS)
            .shmem_size_hint_kb(32 << 10)
            .build(),
    );
    TrackEvent::init();
    perfetto_te_ns::register().unwrap();
    // buffers { size_kb: 65536 }
    // data_sources { config { name: "track_event" track_event_config { enabled_categories: "bench" } } }
    let categories = field(2, b"bench");
    let source = [
        field(1, b"track_event"),
        vec![0x8a, 0x07, categories.len() as u8],
        categories,
    ]
    .concat();
    let config = [
        field(1, &[0x08, 0x80, 0x80, 0x04]),
        field(2, &field(1, &source)),
    ]
    .concat();
    let mut session = TracingSession::in_process().unwrap();
    session.setup(&config);
    session.start_blocking();

    let record = |index: u64| {
        scoped_track_event!("bench", "launch", |context: &mut EventContext| {
            context.add_debug_arg("size", TrackEventDebugArg::Uint64(index % 4096));
            context.add_debug_arg("stream", TrackEventDebugArg::Uint64(index % 64));
            context.set_flow(&TrackEventFlow::process_scoped_flow(index));
        });
    };
    watch.time(slices, record, || {
        session.stop_blocking();
        let file = File::create(path).unwrap();
        session.read_trace_blocking(move |bytes, _| (&file).write_all(bytes).unwrap());
    });
    check_packets(path, slices);
}

fn span(index: u64) {
    let _entered =
        tracing::info_span!("launch", size = index % 4096, stream = index % 64).entered();
}

pub(crate) fn tracing_chrome(watch: &mut Stopwatch, path: &Path, slices: u64) {
    let (layer, guard) = tracing_chrome::ChromeLayerBuilder::new()
        .file(path)
        .include_args(true)
        .build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    watch.time(slices, span, || drop(guard));
    assert_eq!(
        fs::read_to_string(path)
            .unwrap()
            .matches(r#""ph":"E""#)
            .count() as u64,
        slices
    );
}

#[derive(Clone)]
struct Buffered(Arc<Mutex<BufWriter<File>>>);

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.lock().unwrap().flush()
    }
}

pub(crate) fn tracing_perfetto(watch: &mut Stopwatch, path: &Path, slices: u64) {
    let mut file = Buffered(Arc::new(Mutex::new(BufWriter::new(
        File::create(path).unwrap(),
    ))));
    let shared = file.clone();
    let layer =
        tracing_perfetto::PerfettoLayer::new(move || shared.clone()).with_debug_annotations(true);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    watch.time(slices, span, || file.flush().unwrap());
    check_packets(path, slices);
}
