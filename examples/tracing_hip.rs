//! A program that traces itself, with no launcher: its `tracing` spans over the HIP calls that they
//! make, and the kernels that those launch.
//!
//!     hipcc --genco examples/hip/scale.hip -o scale.hsaco
//!     cargo run --example tracing_hip scale.hsaco

#[path = "support/hip.rs"]
mod hip;

use hip::{DEFAULT_STREAM, Hip, Result};
use rocfetto::layer::Layer;
use rocfetto::rocm::{self, AttachError};
use tracing::{field, info, info_span};
use tracing_subscriber::prelude::*;

const STEPS: u32 = 4;

fn main() -> Result<()> {
    let code_object = std::env::args().nth(1);
    let code_object = code_object.ok_or("usage: tracing_hip CODE_OBJECT")?;
    let hip = Hip::open()?;

    let tracer = rocfetto::Tracer::to_file("tracing_hip.perfetto-trace")?;
    let subscriber = tracing_subscriber::registry().with(Layer::new(&tracer));
    tracing::subscriber::set_global_default(subscriber)?;
    match rocm::attach(&tracer, &rocm::Options::new()) {
        Err(launched @ AttachError::Launched) => eprintln!("{launched}"),
        outcome => outcome?,
    }

    let (kernel, values) = info_span!("set up")
        .in_scope(|| -> Result<_> { Ok((hip.load_kernel(&code_object)?, hip.allocate(STEPS)?)) })?;
    for blocks in 1..=STEPS {
        let step = info_span!("step", blocks, result = field::Empty).entered();
        hip.launch(kernel, blocks, values, DEFAULT_STREAM)?;
        step.record("result", hip.read(values)?);
    }
    info!(steps = STEPS, "done");

    println!("tracing_hip.perfetto-trace: {}", tracer.finish()?);
    Ok(())
}
