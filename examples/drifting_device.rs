//! A tracer for a made-up accelerator, whose clock has its own zero and runs 2,000 ppm fast.
//!
//!     cargo run --example drifting_device
//!
//! It prints when each job really ran, to compare with the trace.

use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use rocfetto::{Ticks, Timestamp, Tracer, Unit};

/// What the data sheet says.
const HERTZ: u64 = 100_000_000;

/// The device. A driver would give you its readings.
struct Npu {
    powered_on: Timestamp,
}

impl Npu {
    fn clock_at(&self, time: Timestamp) -> Ticks {
        let nanos = time.as_nanos() - self.powered_on.as_nanos();
        Ticks(nanos * 1002 / 10_000)
    }

    /// Its clock and the host's, read at one moment.
    fn read_clocks(&self) -> (Ticks, Timestamp) {
        let now = Timestamp::now();
        (self.clock_at(now), now)
    }

    /// Runs a job, and returns its stamps.
    fn run(&self) -> Range<Ticks> {
        let start = Timestamp::now() + Duration::from_micros(50);
        let end = start + Duration::from_millis(4);
        sleep(Duration::from_millis(5));
        println!("job {} {}", start.as_nanos(), end.as_nanos());
        self.clock_at(start)..self.clock_at(end)
    }
}

fn main() -> Result<(), rocfetto::Error> {
    let powered_on = Timestamp::now();
    let npu = Npu { powered_on };

    let tracer = Tracer::to_file("drifting_device.perfetto-trace")?;
    let api = tracer.category("api");
    let kernels = tracer.category("kernel_dispatch");
    let (ticks, time) = npu.read_clocks();
    let device = tracer.device_with_clock(0, "NPU", HERTZ, ticks, time);
    let queue = device.queue(0, "Compute");
    let done = kernels.device_counter(&device, "Jobs done", Unit::Count);
    // A name that is stored once is cheaper than a `&str` in each event.
    let convolve = tracer.name("convolve");

    for job in 1..=20 {
        let id = tracer.correlation_id();
        api.slice("submit").launches(id).enter().end();
        let wait = api.slice("wait").waits_for_queue(&queue).enter();
        let stamps = npu.run();
        wait.end();
        let work = kernels.work(&queue, convolve).launched_by(id);
        work.record(stamps);
        done.set(job.into());
        if job % 5 == 0 {
            let (ticks, time) = npu.read_clocks();
            device.clock_pair(ticks, time);
        }
    }
    println!("drifting_device.perfetto-trace: {}", tracer.finish()?);
    Ok(())
}
