//! Builds small traces for tests. Times are microseconds.

mod program;

use super::path::CriticalPath;
use super::summary::{Summary, SummaryOptions};
use super::{Communication, SpanCollector};
use crate::event::{
    Argument, Event, FlowId, Process, Sink, Slice, Track, TrackId, TrackKind, Value, category,
};
pub(super) use program::Program;

pub(super) const US: u64 = 1000;
pub(super) type Span = (u64, u64);
type Args = Vec<(&'static str, Value<'static>)>;

struct Item {
    track: TrackId,
    category: &'static str,
    name: String,
    span: Span,
    args: Args,
    flow_out: Option<FlowId>,
    flow_in: Option<FlowId>,
}

/// Slices go to the current process and thread, and to the process's GPU 0.
#[derive(Default)]
pub(super) struct Trace {
    tracks: Vec<Track>,
    items: Vec<Item>,
    rank: Option<u32>,
    pub is_in_order: bool,
    pub thread: u32,
    pub step: Option<&'static str>,
}

impl Trace {
    pub fn rank(&mut self, rank: u32) {
        self.rank = Some(rank);
    }

    fn track(&mut self, parent: Option<TrackId>, kind: TrackKind) -> TrackId {
        let same = |track: &&Track| track.parent == parent && track.kind == kind;
        if let Some(track) = self.tracks.iter().find(same) {
            return track.id;
        }
        let id = TrackId(self.tracks.len() as u64 + 1);
        let name = "test".to_owned();
        self.tracks.push(Track {
            id,
            parent,
            name,
            kind,
        });
        id
    }

    fn in_process(&mut self, kind: TrackKind) -> TrackId {
        let process = TrackKind::Process(Process {
            pid: 100 + self.rank.unwrap_or(0),
            rank: self.rank,
            ..Process::default()
        });
        let process = self.track(None, process);
        self.track(Some(process), kind)
    }

    fn add(&mut self, track: TrackId, category: &'static str, name: &str, span: Span) -> &mut Item {
        self.items.push_mut(Item {
            track,
            category,
            name: name.to_owned(),
            span,
            args: Vec::new(),
            flow_out: None,
            flow_in: None,
        })
    }

    /// Returns a flow, which the slice has if some work uses it.
    pub fn host(&mut self, category: &'static str, name: &str, span: Span, args: Args) -> FlowId {
        let track = self.in_process(TrackKind::Thread(self.thread));
        self.add(track, category, name, span).args = args;
        FlowId(self.items.len() as u64 - 1)
    }

    pub fn range(&mut self, name: &str, span: Span) {
        self.host(category::MARKER_API, name, span, Vec::new());
    }

    pub fn call(&mut self, name: &str, span: Span, args: &[(&'static str, u64)]) -> FlowId {
        let args = args.iter().map(|&(key, value)| (key, value.into()));
        self.host(category::HIP_API, name, span, args.collect())
    }

    /// A state of the current thread.
    pub fn state(&mut self, name: &str, span: Span) {
        self.in_process(TrackKind::Thread(self.thread));
        let (track, tid) = (self.in_process(TrackKind::Other), self.thread.into());
        self.add(track, category::THREAD_STATE, name, span).args = vec![("tid", tid)];
    }

    pub fn sample(&mut self, time: u64, stack: &'static str) {
        self.host(
            category::CPU_SAMPLE,
            "",
            (time, time),
            vec![("stack", stack.into())],
        );
    }

    pub fn pause(&mut self, span: Span) {
        let track = self.in_process(TrackKind::Other);
        self.add(track, category::ROCFETTO, category::PAUSED, span);
    }

    /// A launch of 5 µs, and its kernel, which only their correlation id joins.
    pub fn skewed_kernel(&mut self, launched: u64, name: &str, span: Span) {
        self.work(None, name, 0, span);
        let id = self.items.len();
        self.items[id - 1].args.push(("corr_id", id.into()));
        let call = self.call(
            "hipLaunchKernel",
            (launched, launched + 5),
            &[("corr_id", id as u64)],
        );
        self.items[id].flow_out = Some(call);
        self.is_in_order = true;
    }

    /// A name that begins with "Copy" makes a copy.
    pub fn work(&mut self, launch: Option<FlowId>, name: &str, stream: u32, span: Span) {
        let device = self.in_process(TrackKind::Device(0));
        let track = self.track(Some(device), TrackKind::Stream(stream));
        let category = if name.starts_with("Copy") {
            category::MEMORY_COPY
        } else {
            category::KERNEL_DISPATCH
        };
        self.add(track, category, name, span).flow_in = launch;
        if let Some(flow) = launch {
            self.items[flow.0 as usize].flow_out = launch;
        }
    }

    /// A launch that takes 5 µs, and its kernel.
    pub fn kernel(&mut self, launched: u64, name: &str, stream: u32, span: Span) {
        let flow = self.call("hipLaunchKernel", (launched, launched + 5), &[]);
        self.work(Some(flow), name, stream, span);
    }

    /// For the slice that was added last.
    pub fn add_args(&mut self, args: &[(&'static str, Value<'static>)]) {
        self.items.last_mut().unwrap().args.extend(args);
    }

    /// The slices come in a random order, as no order is promised.
    pub fn feed(&self, sink: &mut dyn Sink) {
        for track in &self.tracks {
            sink.event(Event::Track(track)).unwrap();
        }
        let mut items: Vec<_> = self.items.iter().collect();
        if !self.is_in_order {
            fastrand::Rng::with_seed(3).shuffle(&mut items);
        }
        for item in items {
            let args = item.args.iter();
            let args: Vec<_> = args.map(|&(k, value)| Argument::new(k, value)).collect();
            let slice = Slice {
                track: item.track,
                lane: 0,
                category: item.category,
                name: &item.name,
                start: item.span.0 * US,
                duration: (item.span.1 - item.span.0) * US,
                args: &args,
                flow_out: item.flow_out,
                flow_in: item.flow_in,
            };
            sink.event(Event::Slice(&slice)).unwrap();
        }
    }

    fn collect(&self) -> SpanCollector {
        let mut collector = SpanCollector::new(None, Communication::default());
        self.feed(&mut collector);
        collector
    }

    pub fn summary(&self) -> Summary {
        let gaps = 3;
        let tree = true;
        Summary::new(
            self.collect(),
            SummaryOptions {
                gaps,
                tree,
                weighted_stacks: true,
                step: self.step,
                for_diff: true,
            },
            &mut |_, _| {},
        )
        .unwrap()
    }

    pub fn path(&self) -> CriticalPath {
        CriticalPath::new(self.collect(), &mut |_, _| {}).unwrap()
    }

    /// Any slices at all, most of them impossible, within the first 200 µs.
    pub fn random(seed: u64) -> Self {
        Self::random_scaled(seed, 1)
    }

    /// The same, with times long enough for waits to be inferred, and then also with pauses.
    pub fn random_scaled(seed: u64, scale: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let calls = [
            "hipLaunchKernel",
            "hipMemcpy",
            "hipMemcpyAsync",
            "hipStreamSynchronize",
            "hipEventRecord",
            "hipEventSynchronize",
            "hipStreamWaitEvent",
            "hipStreamQuery",
            "hipLaunchHostFunc",
            "hipGraphLaunch",
            "hipFree",
        ];
        let mut trace = Self::default();
        let mut flow = None;
        let mut observed = fastrand::Rng::with_seed(!seed);
        for _ in 0..random.usize(..120) {
            let start = random.u64(..170);
            let span = (start, start + (random.u64(..30) >> random.u32(..4)));
            let span = (span.0 * scale, span.1 * scale);
            let args = [("stream", random.u64(..3)), ("event", random.u64(..2))];
            match observed.u32(..10) {
                0 => trace.state(
                    ["Blocked", "Preempted", "Throttled"][observed.usize(..3)],
                    span,
                ),
                1 => trace.sample(
                    span.1,
                    ["f at /a.py:1\ng at /a.py:5", "0x1 in /lib/libc.so"][observed.usize(..2)],
                ),
                _ => {}
            }
            match random.u32(..12) {
                0 => trace.rank(random.u32(..2)),
                1 if scale > 1 && random.bool() => trace.pause(span),
                1 => trace.thread = random.u32(..3),
                2 => trace.range(["step", "barrier"][random.usize(..2)], span),
                3 => flow = Some(trace.host("cpu_op", "op", span, Vec::new())),
                4..8 => flow = Some(trace.call(calls[random.usize(..calls.len())], span, &args)),
                _ => {
                    let name = ["gemm", "ncclKernel", "Copy"][random.usize(..3)];
                    trace.work(flow.filter(|_| random.bool()), name, random.u32(..3), span);
                }
            }
        }
        trace
    }

    /// The device slices of a rank.
    pub fn device_spans(&self, rank: Option<u32>) -> impl Iterator<Item = (&str, Span)> {
        let track = |id: TrackId| &self.tracks[id.0 as usize - 1];
        let is_work_of_rank = move |item: &&Item| {
            let above = track(item.track).parent.and_then(|id| track(id).parent);
            matches!(above.map(|id| &track(id).kind), Some(TrackKind::Process(p)) if p.rank == rank)
        };
        let items = self.items.iter().filter(is_work_of_rank);
        items.map(|item| (item.name.as_str(), item.span))
    }
}
