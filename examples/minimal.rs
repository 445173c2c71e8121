//! The least that a tracer needs: a call, the work that it launches, and an arrow between them.
//!
//!     cargo run --example minimal

use std::time::Duration;

use rocfetto::{Arg, Timestamp, Tracer};

fn main() -> Result<(), rocfetto::Error> {
    let tracer = Tracer::to_file("minimal.perfetto-trace")?;
    let api = tracer.category("api");
    let kernels = tracer.category("kernel_dispatch");
    let queue = tracer.device(0, "Accelerator").queue(0, "Compute");
    for step in 0..3 {
        let _step = api.slice("step").args(&[Arg::new("step", step)]).enter();
        let id = tracer.correlation_id();
        api.slice("submit").launches(id).enter().end();
        let start = Timestamp::now();
        std::thread::sleep(Duration::from_millis(1)); // The device is at work.
        let matmul = kernels.work(&queue, "matmul").launched_by(id);
        matmul.record(start..Timestamp::now());
    }
    println!("minimal.perfetto-trace: {}", tracer.finish()?);
    Ok(())
}
