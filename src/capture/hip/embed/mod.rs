//! ROCm tracing that a program turns on for itself.

mod attach;
mod forwarder;
pub(crate) mod visit;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Tracer;
use crate::capture::Session;
use crate::capture::options::DeviceSource;
use crate::capture::runtime::is_tool_library;
use crate::event::category;
use crate::sys::library::{Library, loaded_paths};
pub use forwarder::Forwarder;

/// Records this process's HIP calls, kernels and copies into `tracer`, until its trace ends.
///
/// ```no_run
/// use rocfetto::rocm::{self, AttachError};
///
/// let tracer = rocfetto::Tracer::to_file("app.perfetto-trace")?;
/// match rocm::attach(&tracer, &rocm::Options::new()) {
///     Ok(()) | Err(AttachError::Launched) => {}
///     Err(error) => eprintln!("the trace will have no GPU work: {error}"),
/// }
/// // Use HIP, and wait for its work.
/// tracer.finish()?;
/// # Ok::<(), rocfetto::Error>(())
/// ```
///
/// HIP must be loaded, but may or may not be initialised; this does not initialise it. HIP reports
/// work a little after the call that waited for it has returned, so [`Tracer::flush`] and
/// [`Tracer::finish`] wait a bounded time for those records. Work that nothing waited for may be
/// missing, and the report lists it. After the end, another tracer can be attached.
///
/// Calls get their ids from [`Tracer::correlation_id`], and GPUs have HIP's numbers. To keep your
/// own apart, see [`CorrelationId`](crate::CorrelationId) and [`Tracer::device`].
///
/// This takes HIP's one callback slot from whoever has it, as HIP does not tell. If your program
/// uses roctracer, use a [`Forwarder`].
///
/// On HIP 7, first wait for the replays of graphs. HIP crashes under any tracer if it reports a
/// replay after its graph was destroyed, and only later replays can be guarded.
///
/// HSA calls, work of other runtimes, allocations, scratch memory and roctx markers are not
/// recorded. They need `rocfetto run`.
///
/// # Errors
/// See [`AttachError`]. The tracer goes on without ROCm.
pub fn attach(tracer: &Tracer, options: &Options) -> Result<(), AttachError> {
    attach::take_slot(tracer, options)
}

/// What [`attach`] and a [`Forwarder`] record.
///
/// To turn off all calls, kernels or copies, [disable](crate::Builder::disable) the category
/// `hip_api`, `hsa_api`, `kernel_dispatch` or `memory_copy`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    all: crate::capture::options::RunOptions,
    barriers: bool,
}

impl Options {
    /// The defaults of `rocfetto run`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records only the functions that match this or another such pattern, in which `*` stands for
    /// any text. Work has an arrow only if its launch is recorded.
    pub fn include_api(mut self, pattern: &str) -> Self {
        self.all.content.include_api.push(pattern.into());
        self
    }

    /// Leaves out the functions that match, even if they are included.
    pub fn exclude_api(mut self, pattern: &str) -> Self {
        self.all.content.exclude_api.push(pattern.into());
        self
    }

    /// Whether to record barriers as device slices. The default is no.
    pub fn barriers(mut self, record: bool) -> Self {
        self.barriers = record;
        self
    }

    /// Whether each launch, copy, wait and allocation, and its work, gets the argument `stack`: the
    /// caller's frames, a line each, the innermost first. The default is no.
    pub fn call_stacks(mut self, record: bool) -> Self {
        let enabled = &mut self.all.content.categories.enabled;
        enabled.retain(|name| name != category::CALL_STACK);
        enabled.extend(record.then(|| category::CALL_STACK.into()));
        self
    }

    /// Whether to leave kernel names mangled. The default is no.
    pub fn mangled_kernels(mut self, mangled: bool) -> Self {
        self.all.content.mangled_kernels = mangled;
        self
    }

    /// Whether kernel names lose their namespaces, templates and parameters. The default is no.
    pub fn truncate_kernels(mut self, truncate: bool) -> Self {
        self.all.content.truncate_kernels = truncate;
        self
    }

    /// A session that no hook of the tool library knows, so that its owner can free it.
    pub(crate) fn session(&self, tracer: &Tracer) -> Result<Arc<Session>, AttachError> {
        if is_launched() {
            return Err(AttachError::Launched);
        }
        if !tracer.recorder().spool.is_accepting() {
            return Err(AttachError::Finished);
        }
        let mut session = Session::new(tracer.recorder().clone(), self.all.clone());
        if !self.barriers {
            session.barriers.exclude();
        }
        session.choose_device_source(DeviceSource::Hip);
        Ok(Arc::new(session))
    }
}

fn unknown_hip(library: &Library) -> impl FnOnce(String) -> AttachError {
    |reason| AttachError::UnknownHip {
        library: library.path.clone().into(),
        reason,
    }
}

/// Whether the tool library is in this process, or will be once the runtime starts.
fn is_launched() -> bool {
    let tools = std::env::var_os("HSA_TOOLS_LIB").unwrap_or_default();
    let mut listed = tools.as_encoded_bytes().split(|byte| b" \"".contains(byte));
    let loaded = loaded_paths("librocfetto");
    let mut libraries = loaded.iter().filter_map(|path| Library::at(path));
    listed.any(is_tool_library) || libraries.any(|library| acts_as_tool(&library))
}

/// A copy that has no C API cannot have been loaded for any other reason.
fn acts_as_tool(library: &Library) -> bool {
    // SAFETY: that is the function's type.
    match unsafe { library.function::<extern "C" fn() -> bool>(c"rocfetto_is_launched") } {
        Some(is_launched) => is_launched(),
        None => library.has(c"HSA_AMD_TOOL_PRIORITY"),
    }
}

/// Why ROCm cannot be traced into a tracer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttachError {
    /// The process has not loaded `libamdhip64`.
    HipNotLoaded,
    /// The loaded HIP is not one whose callback this version of rocfetto knows.
    #[non_exhaustive]
    UnknownHip {
        /// The library's path.
        library: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The process runs under `rocfetto run`, or with rocfetto in `HSA_TOOLS_LIB`. That trace gets
    /// the GPU's work.
    Launched,
    /// A tracer of this process is attached, and its trace has not ended.
    AlreadyAttached,
    /// The tracer's trace has ended, or belongs to the parent of this forked process.
    Finished,
}

impl fmt::Display for AttachError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HipNotLoaded => "HIP is not loaded: link or open libamdhip64 before attaching",
            Self::UnknownHip { library, reason } => {
                return write!(f, "cannot trace the HIP in {}: {reason}", library.display());
            }
            Self::Launched => {
                "rocfetto's tool library traces this process, and its trace gets the GPU's work"
            }
            Self::AlreadyAttached => {
                "HIP takes one tracer at a time: finish the attached one first"
            }
            Self::Finished => "the tracer's trace has ended",
        })
    }
}

impl std::error::Error for AttachError {}
