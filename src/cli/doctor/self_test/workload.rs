//! The program of the self-test. Fills and copies need no compiler, as HIP brings their kernels.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::ensure;
use roctracer_sys::hip::{hipMemcpyDeviceToHost, hipMemcpyHostToDevice};
use serde::{Deserialize, Serialize};

use super::hip::{Handle, Hip};
use crate::sys::clock::Timestamp;

const ROUNDS: u8 = 8;
/// On the fastest GPUs, a fill of this size still takes longer than the events around it.
const FILL_BYTES: usize = 64 << 20;
const COPY_BYTES: usize = 16 << 20;
const GRAPH_FILLS: usize = 3;
const TIMED_BATCHES: usize = 10;
const CALLS_IN_BATCH: u32 = 2000;
const LAUNCHES_IN_BATCH: u32 = 50;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Operation {
    Upload,
    Replay,
    Fill,
    Download,
}

impl Operation {
    /// The upload is slow, so the rest are queued before the GPU gets to them.
    pub(super) const ROUND: [Self; 4] = [Self::Upload, Self::Replay, Self::Fill, Self::Download];

    pub(super) fn function(self) -> &'static str {
        match self {
            Self::Upload | Self::Download => "hipMemcpyAsync",
            Self::Replay => "hipGraphLaunch",
            Self::Fill => "hipMemsetAsync",
        }
    }

    /// HIP may split any of them further.
    pub(super) fn least_pieces(self) -> usize {
        if self == Self::Replay { GRAPH_FILLS } else { 1 }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Upload => "copy to the GPU",
            Self::Replay => "graph",
            Self::Fill => "fill",
            Self::Download => "copy to the host",
        })
    }
}

/// One operation, as the program itself saw it. Times are nanoseconds of `CLOCK_BOOTTIME`.
#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) operation: Operation,
    /// Readings from before and after its call.
    pub(super) called: Range<u64>,
    /// A reading from after the program had waited for it.
    pub(super) done_by: u64,
    /// What HIP measured between an event before it and one after it.
    pub(super) event_nanos: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Observations {
    pub(super) gpu: String,
    pub(super) hip_version: c_int,
    pub(super) steps: Vec<Step>,
    pub(super) call_nanos: f64,
    pub(super) launch_nanos: f64,
}

/// Nothing here is freed, so every handle stays valid until the process ends.
struct Workload {
    hip: Hip,
    stream: Handle,
    on_device: Handle,
    on_host: Handle,
    graph: Handle,
    events: [Handle; Operation::ROUND.len() + 1],
}

pub(super) fn run(library: &Path) -> anyhow::Result<Observations> {
    let workload = Workload::new(Hip::load(library)?)?;
    // The first use of anything loads code and makes queues.
    workload.round(0)?;
    let mut steps = Vec::new();
    for round in 1..=ROUNDS {
        steps.extend(workload.round(round)?);
    }
    let Workload {
        hip,
        stream,
        on_device,
        ..
    } = &workload;
    let (mut name, mut hip_version) = ([0u8; 256], 0);
    // SAFETY: the name has that many bytes, and one more.
    unsafe {
        hip.hipDeviceGetName(name.as_mut_ptr().cast(), 255, 0)?;
        hip.hipRuntimeGetVersion(&mut hip_version)?;
    }
    // SAFETY: the call only stores an integer.
    let call = || unsafe { hip.hipGetDevice(&mut 0) };
    // SAFETY: the buffer is larger than that.
    let launch = || unsafe { hip.hipMemsetAsync(*on_device, 0, 256, *stream) };
    Ok(Observations {
        gpu: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into(),
        hip_version,
        steps,
        call_nanos: workload.nanos_each(CALLS_IN_BATCH, call)?,
        launch_nanos: workload.nanos_each(LAUNCHES_IN_BATCH, launch)?,
    })
}

fn now() -> u64 {
    Timestamp::now().as_nanos()
}

impl Workload {
    fn new(hip: Hip) -> anyhow::Result<Self> {
        let [
            mut stream,
            mut on_device,
            mut on_host,
            mut captured,
            mut graph,
        ] = [null_mut(); 5];
        let mut events = [null_mut(); Operation::ROUND.len() + 1];
        // SAFETY: these only store a handle.
        unsafe {
            hip.hipStreamCreate(&mut stream)?;
            hip.hipMalloc(&mut on_device, FILL_BYTES)?;
            hip.hipHostMalloc(&mut on_host, COPY_BYTES, 0)?;
            for event in &mut events {
                hip.hipEventCreate(event)?;
            }
        }
        // SAFETY: the handles are those from above, and the buffer has that size.
        unsafe {
            hip.hipStreamBeginCapture(stream, 0)?;
            for _ in 0..GRAPH_FILLS {
                hip.hipMemsetAsync(on_device, 0xff, FILL_BYTES, stream)?;
            }
            hip.hipStreamEndCapture(stream, &mut captured)?;
            hip.hipGraphInstantiateWithFlags(&mut graph, captured, 0)?;
        }
        Ok(Self {
            hip,
            stream,
            on_device,
            on_host,
            graph,
            events,
        })
    }

    fn queue(&self, operation: Operation, value: u8) -> anyhow::Result<()> {
        let &Self {
            ref hip,
            stream,
            on_device,
            on_host,
            ..
        } = self;
        // SAFETY: the handles are valid, and the buffers have those sizes.
        let copy =
            |to, from, kind| unsafe { hip.hipMemcpyAsync(to, from, COPY_BYTES, kind, stream) };
        match operation {
            Operation::Upload => copy(on_device, on_host, hipMemcpyHostToDevice),
            Operation::Download => copy(on_host, on_device, hipMemcpyDeviceToHost),
            // SAFETY: as above.
            Operation::Replay => unsafe { hip.hipGraphLaunch(self.graph, stream) },
            // SAFETY: as above.
            Operation::Fill => unsafe {
                hip.hipMemsetAsync(on_device, value.into(), FILL_BYTES, stream)
            },
        }
    }

    fn wait(&self) -> anyhow::Result<()> {
        // SAFETY: the stream is valid.
        unsafe { self.hip.hipStreamSynchronize(self.stream) }
    }

    /// Runs each operation between two events. The last brings `value` back from the GPU.
    fn round(&self, value: u8) -> anyhow::Result<Vec<Step>> {
        // SAFETY: the handles are valid.
        let record = |event| unsafe { self.hip.hipEventRecord(event, self.stream) };
        record(self.events[0])?;
        let mut calls = Vec::new();
        for (operation, &after) in Operation::ROUND.into_iter().zip(&self.events[1..]) {
            let before = now();
            self.queue(operation, value)?;
            calls.push((operation, before..now()));
            record(after)?;
        }
        self.wait()?;
        let done_by = now();

        // SAFETY: the buffer has that size, and the GPU is done with it.
        let bytes = unsafe { std::slice::from_raw_parts(self.on_host.cast::<u8>(), COPY_BYTES) };
        ensure!(
            bytes == vec![value; COPY_BYTES],
            "the bytes that came back from the GPU are not those of the fill"
        );
        let step = |((operation, called), events): (_, &[Handle])| {
            let mut milliseconds = 0.0;
            // SAFETY: the events are valid.
            unsafe {
                self.hip
                    .hipEventElapsedTime(&mut milliseconds, events[0], events[1])
            }?;
            let event_nanos = (f64::from(milliseconds) * 1e6) as u64;
            Ok(Step {
                operation,
                called,
                done_by,
                event_nanos,
            })
        };
        calls
            .into_iter()
            .zip(self.events.windows(2))
            .map(step)
            .collect()
    }

    /// The time of one call in the fastest batch, which other programs have disturbed least.
    fn nanos_each(&self, count: u32, call: impl Fn() -> anyhow::Result<()>) -> anyhow::Result<f64> {
        let mut fastest = u64::MAX;
        for _ in 0..TIMED_BATCHES {
            let start = now();
            (0..count).try_for_each(|_| call())?;
            fastest = fastest.min(now() - start);
            self.wait()?;
        }
        Ok(fastest as f64 / f64::from(count))
    }
}
