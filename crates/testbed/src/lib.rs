//! Real ROCm runtimes, the virtual GPU and Perfetto's importer, for tests and `cargo xtask`.
//!
//! ```no_run
//! use testbed::{PROGRAM_KERNELS, Perfetto, Rocm, Run, TRACE};
//!
//! let program = Rocm::V7_2.compile("examples/hip/pipeline.hip", &[]);
//! let run = Run::new();
//! run.launcher("rocfetto", &["--hsa-trace"]).arg(program).succeeds();
//!
//! let trace = Perfetto::load(run.path(TRACE));
//! trace.check();
//! assert_eq!(trace.count(PROGRAM_KERNELS), run.truth().program_kernels().count());
//! ```
//!
//! Whatever is missing is fetched into [`cache`] on first use, safely from many threads and
//! processes at once. Anything that fails panics, with a message that says what to do.

mod apt;
mod cache;
mod command;
mod compile;
mod conda;
mod host;
mod llama;
pub mod needs;
mod perfetto;
mod python;
mod recorded;
mod registered;
mod rocm;
mod run;
mod shared_bytes;
mod tracer;
mod truth;

pub use cache::cache;
pub use command::{Child, Command, Output};
pub use conda::{conda, pytorch};
pub use host::{cargo, find_program, require, run_tool, skip, virtual_gpu, workspace};
pub use llama::Llama;
pub use perfetto::{Perfetto, Row, Value};
pub use python::python;
pub use recorded::{CORPUS_VARIABLE, corpus_file, corpus_trace, pytorch_trace};
pub use rocm::Rocm;
pub use run::Run;
pub use shared_bytes::SharedBytes;
pub use tracer::{SOURCES, TRACE, tool_library};
pub use truth::{PROGRAM_KERNELS, Truth, Work};

/// Turns an I/O error into a panic that names the file.
trait OrFail<T> {
    fn or_fail(self, path: impl AsRef<std::path::Path>) -> T;
}

impl<T> OrFail<T> for std::io::Result<T> {
    #[track_caller]
    fn or_fail(self, path: impl AsRef<std::path::Path>) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{}: {error}", path.as_ref().display()),
        }
    }
}
