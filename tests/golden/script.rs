//! Records scripted events through the public API, and keeps what a viewer must then show.
//!
//! tests/conformance uses this file too, so it needs only the library without its features.

use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use rocfetto::event::Event;
use rocfetto::{Category, CorrelationId, DeviceTime, Queue, SliceBuilder, Timestamp, Tracer};
use testbed::SharedBytes;

/// A script's times are nanoseconds after this reading of the clock.
pub const ORIGIN: u64 = 1_000_000_000;

pub fn at(nanos: u64) -> Timestamp {
    Timestamp::from_nanos(ORIGIN + nanos)
}

/// What the trace must hold, in the script's times.
#[derive(Debug, Default, PartialEq)]
pub struct Expected {
    /// Name, start and end. Those that take their times from the clock have none.
    pub slices: Vec<(String, Option<(u64, u64)>)>,
    /// The names of the launch and of its work.
    pub arrows: Vec<(String, String)>,
    /// The counter's name, the time and the value.
    pub samples: Vec<(String, u64, f64)>,
}

impl Expected {
    pub fn sorted(mut self) -> Self {
        self.slices.sort();
        self.arrows.sort();
        self.samples
            .sort_by_key(|(name, time, _)| (name.clone(), *time));
        self
    }
}

/// A call that has launched work.
#[derive(Clone, Copy)]
pub struct Launch {
    pub name: &'static str,
    pub id: CorrelationId,
}

pub struct Script {
    pub tracer: Tracer,
    pub calls: Category,
    pub kernels: Category,
    pub expected: Expected,
}

impl Script {
    /// Runs a script, and returns the trace.
    pub fn run(script: fn(&mut Self)) -> (Vec<u8>, Expected) {
        let file = SharedBytes::default();
        // The timeline works in batches, so the writer waits until it can have all in one.
        let (gate, wait) = mpsc::channel::<()>();
        let tracer = Tracer::builder()
            .writer(file.clone())
            .sink(move |_: Event<'_>| wait.recv().unwrap_or_default())
            .process_name("script")
            .build()
            .unwrap();
        let play = move || {
            let mut state = Self {
                calls: tracer.category("api"),
                kernels: tracer.category("kernel_dispatch"),
                tracer,
                expected: Expected::default(),
            };
            script(&mut state);
            drop(gate);
            state.tracer.finish().unwrap();
            state.expected.sorted()
        };
        let thread = thread::Builder::new().name("main".into()).spawn(play);
        let expected = thread.unwrap().join().unwrap();
        (file.to_vec(), expected)
    }

    pub fn gpu_queue(&self, device: u16, queue: u32) -> Queue {
        let device = self.tracer.device(device, &format!("GPU {device}"));
        device.queue(queue, &format!("Queue {queue}"))
    }

    pub fn expect(&mut self, name: &str, time: Range<u64>) {
        (self.expected.slices).push((name.into(), Some((time.start, time.end))));
    }

    pub fn call(&mut self, name: &'static str, time: Range<u64>) {
        self.call_with(name, time, |slice| slice);
    }

    pub fn call_with<'a>(
        &mut self,
        name: &'static str,
        time: Range<u64>,
        describe: impl for<'c> FnOnce(SliceBuilder<'c, 'a>) -> SliceBuilder<'c, 'a>,
    ) {
        describe(self.calls.slice(name)).record(at(time.start)..at(time.end));
        self.expect(name, time);
    }

    pub fn launch(&mut self, name: &'static str, time: Range<u64>) -> Launch {
        let id = self.tracer.correlation_id();
        self.call_with(name, time, |slice| slice.launches(id));
        Launch { name, id }
    }

    /// Work whose stamps are right.
    pub fn kernel(&mut self, queue: &Queue, name: &str, launch: Launch, time: Range<u64>) {
        self.stamped(queue, name, launch, at(time.start)..at(time.end), time);
    }

    /// Work with these stamps, which must show at another time.
    pub fn stamped<T: DeviceTime>(
        &mut self,
        queue: &Queue<T>,
        name: &str,
        launch: Launch,
        stamps: Range<T>,
        shown: Range<u64>,
    ) {
        let work = self.kernels.work(queue, name).launched_by(launch.id);
        work.record(stamps);
        self.expect(name, shown);
        self.expected.arrows.push((launch.name.into(), name.into()));
    }
}
