//! Writes the input for the measurements in docs/analysis.md.

use std::fs::File;
use std::io::{self, BufWriter};

use crate::event::{
    Argument, Event, FlowId, Process, Report, Sink, Slice, Track, TrackId, TrackKind, argument,
    category,
};
use crate::perfetto::TraceWriter;

const LAUNCHES_IN_STEP: u64 = 100;

fn write(path: &str, slices: u64, launches_in_step: u64) -> io::Result<()> {
    let mut out = TraceWriter::new(BufWriter::new(File::create(path)?))?;
    let [process, thread, device, stream] = [1, 2, 3, 4].map(TrackId);
    let who = Process {
        pid: 100,
        ..Process::default()
    };
    for (id, parent, kind) in [
        (process, None, TrackKind::Process(who)),
        (thread, Some(process), TrackKind::Thread(100)),
        (device, Some(process), TrackKind::Device(0)),
        (stream, Some(device), TrackKind::Stream(0)),
    ] {
        let name = "big".to_owned();
        out.event(Event::Track(&Track {
            id,
            parent,
            name,
            kind,
        }))?;
    }
    let kernels: Vec<_> = (0..100)
        .map(|n| format!("void model::layer<{n}, float>(float const*, float*, unsigned long)"))
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut now, mut busy_until, mut id) = (1_000_000_000, 0, 0);
    for step in 0..slices.div_ceil(2 * launches_in_step + 1) {
        let range = Slice {
            track: thread,
            lane: 0,
            category: category::MARKER_API,
            name: &format!("step {step}"),
            start: now,
            duration: 0,
            args: &[],
            flow_out: None,
            flow_in: None,
        };
        for _ in 0..launches_in_step {
            id += 1;
            let args = [
                Argument::new(argument::CORR_ID, id),
                Argument::new(argument::STREAM, 0u32),
            ];
            let launch = Slice {
                category: category::HIP_API,
                name: "hipLaunchKernel",
                start: now + random.u64(100..4000),
                duration: random.u64(2000..6000),
                args: &args,
                flow_out: Some(FlowId(id)),
                ..range
            };
            let kernel = Slice {
                track: stream,
                category: category::KERNEL_DISPATCH,
                name: &kernels[id as usize % kernels.len()],
                start: (launch.end() + 3000).max(busy_until),
                duration: random.u64(1000..9000),
                flow_out: None,
                flow_in: launch.flow_out,
                ..launch
            };
            out.event(Event::Slice(&launch))?;
            out.event(Event::Slice(&kernel))?;
            (now, busy_until) = (launch.end(), kernel.end());
        }
        let duration = now - range.start;
        out.event(Event::Slice(&Slice { duration, ..range }))?;
    }
    let (host_slices, kernels) = (id + id / launches_in_step, id);
    let report = Report {
        host_slices,
        kernels,
        ..Report::default()
    };
    out.event(Event::Finished(process, &report))?;
    out.flush()
}

#[test]
#[ignore = "writes the input of a benchmark into target/"]
fn write_big_traces() -> io::Result<()> {
    let path = |name| {
        format!(
            "{}/target/{name}.perfetto-trace",
            env!("CARGO_MANIFEST_DIR")
        )
    };
    write(&path("1m"), 1_000_000, LAUNCHES_IN_STEP)?;
    write(&path("10m"), 10_000_000, LAUNCHES_IN_STEP)?;
    write(&path("10m-names"), 10_000_000, 1)
}
