//! HSA calls and copies, as roctracer reports them.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use roctracer_sys::ACTIVITY_DOMAIN_HSA_API;
use roctracer_sys::client::{
    HSA_OP_ID_BARRIER, HSA_OP_ID_COPY, HSA_OP_ID_DISPATCH, roctracer_op_string_fn,
    roctracer_record_t,
};

use super::open_calls::{ForwardedCall, ForwarderId};
use crate::capture::Session;
use crate::event::category;
use crate::spool::record::{Launches, Links, Name};
use crate::sys::clock::Timestamp;
use crate::sys::library::Library;
use crate::tracer::{Category, CorrelationId, Queue};

/// roctracer numbers about 200 functions.
const MAX_FUNCTIONS: usize = 512;
/// roctracer does not say on which GPU the work of HSA ran.
const UNKNOWN_DEVICE: u16 = u16::MAX;

struct HsaFunction {
    name: Name,
    launches: Launches,
}

pub(super) struct HsaForwarder {
    session: Arc<Session>,
    id: ForwarderId,
    calls: Category,
    /// `None` inside for a function that is not traced.
    functions: Box<[OnceLock<Option<HsaFunction>>]>,
    queue: OnceLock<Queue>,
}

impl HsaForwarder {
    pub(super) fn new(session: &Arc<Session>, id: ForwarderId) -> Self {
        Self {
            session: Arc::clone(session),
            id,
            calls: session.recorder.category(category::HSA_API),
            functions: (0..MAX_FUNCTIONS).map(|_| OnceLock::new()).collect(),
            queue: OnceLock::new(),
        }
    }

    pub(super) fn enter(&self, op: u32, id: u64) {
        if self.calls.is_enabled()
            && let Some(function) = self.functions.get(op as usize)
            && let Some(function) = function.get_or_init(|| describe(&self.session, op))
        {
            let links = CorrelationId::new(id).map_or_else(Links::default, |id| Links {
                correlation: Some(id.get()),
                launches: function.launches,
                ..Links::default()
            });
            let slice = self.calls.slice(function.name).links(links).begin();
            self.id.open(id, ForwardedCall::Hsa(slice));
        }
    }

    pub(super) fn exit(&self, id: u64) {
        if let Some(ForwardedCall::Hsa(slice)) = self.id.close(id) {
            self.calls.end(slice, &[]);
        }
    }

    /// Such a record has only its times and its correlation id.
    pub(super) fn work(&self, record: &roctracer_record_t) {
        let session = &self.session;
        let (category, name) = match record.op {
            HSA_OP_ID_DISPATCH => (&session.kernels, "(unnamed kernel)"),
            HSA_OP_ID_COPY => (&session.copies, "Copy"),
            HSA_OP_ID_BARRIER => (&session.barriers, "Barrier"),
            _ => return,
        };
        let queue = self.queue.get_or_init(|| {
            let device = (session.recorder).device(UNKNOWN_DEVICE, "Any GPU");
            device.queue(0, "HSA")
        });
        category
            .work(queue, name)
            .launched_by(CorrelationId::new(record.correlation_id))
            .record(Timestamp::from_nanos(record.begin_ns)..Timestamp::from_nanos(record.end_ns));
    }
}

/// The numbers are roctracer's own and differ between its versions, so only it can name them.
#[cold]
fn describe(session: &Session, op: u32) -> Option<HsaFunction> {
    let ask = |roctracer: Library| {
        // SAFETY: that is the function's type, and it answers null or a static string.
        let name = unsafe {
            let op_string = roctracer.function::<roctracer_op_string_fn>(c"roctracer_op_string")?;
            CStr::from_ptr(op_string(ACTIVITY_DOMAIN_HSA_API, op, 0).as_ref()?)
        };
        name.to_str().ok().map(str::to_owned)
    };
    let known = Library::find("libroctracer64").and_then(ask);
    let may_launch = (known.as_ref()).is_none_or(|name| name.contains("memory_async_copy"));
    let name = known.unwrap_or_else(|| format!("HSA function {op}"));
    let is_traced = session.options.content.traces_function(&name, true);
    is_traced.then(|| HsaFunction {
        name: session.name(&name),
        launches: if may_launch {
            Launches::Perhaps
        } else {
            Launches::Nothing
        },
    })
}
