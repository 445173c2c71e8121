//! Holds HIP's callback slot for an embedder's tracer.
//!
//! The tool library's session lives for good, so its hooks take no lock. An embedder may attach one
//! tracer after another, so here each callback holds a read lock, and the session can be freed.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, PoisonError};

use crossbeam_utils::sync::ShardedLock;
use roctracer_sys::hip::{ApiLayout, PhaseCallback, RECORD_PROMISED};
use roctracer_sys::{
    ACTIVITY_DOMAIN_HIP_API, ACTIVITY_DOMAIN_HIP_OPS, RegisterTracerCallback_fn, TRACER_DISABLED,
    TRACER_ENABLED, activity_record_t,
};

use super::forwarder::Hooks;
use super::{AttachError, Options};
use crate::capture::catch_panic;
use crate::capture::hip::LIBRARY;
use crate::sys::library::Library;
use crate::tracer::{CorrelationId, Source, Tracer};

/// Each tracer counts its ids from 1, and work can outlast a trace. So the id that HIP is given
/// says above these bits which attachment it is from.
const ID_BITS: u32 = 48;

static SLOT: LazyLock<ShardedLock<Option<Attachment>>> = LazyLock::new(ShardedLock::default);

struct Attachment {
    hooks: Hooks,
    tag: u64,
}

impl Attachment {
    /// The tracer's id for one that HIP was given, if this attachment gave it.
    #[inline]
    fn own_id(&self, tagged: u64) -> Option<u64> {
        Some(tagged ^ self.tag).filter(|id| id >> ID_BITS == 0)
    }
}

/// The slot changes only between traces, so there is nothing to wait for while it does.
#[inline]
fn with_attachment<T>(body: impl FnOnce(&Attachment) -> Option<T>) -> Option<T> {
    catch_panic(None, || {
        let slot = SLOT.try_read().ok()?;
        body(slot.as_ref().filter(|held| held.hooks.is_open())?)
    })
}

pub(in crate::capture) fn take_slot(tracer: &Tracer, options: &Options) -> Result<(), AttachError> {
    static ATTACHMENTS: AtomicU64 = AtomicU64::new(0);
    let hooks = Hooks::new(tracer, options)?;
    let library = Library::find(LIBRARY).ok_or(AttachError::HipNotLoaded)?;
    // SAFETY: that is the function's type in every version.
    let register =
        unsafe { library.function::<RegisterTracerCallback_fn>(c"hipRegisterTracerCallback") };
    let register = register.ok_or_else(|| AttachError::UnknownHip {
        library: library.path.into(),
        reason: "it has no tracer callback".into(),
    })?;
    // A refusal must not take the write lock, which would make the attached tracer miss calls.
    if with_attachment(|_| Some(())).is_some() {
        return Err(AttachError::AlreadyAttached);
    }
    let mut slot = SLOT.write().unwrap_or_else(PoisonError::into_inner);
    if slot.as_ref().is_some_and(|held| held.hooks.is_open()) {
        return Err(AttachError::AlreadyAttached);
    }
    let tag = (ATTACHMENTS.fetch_add(1, Relaxed) + 1) << ID_BITS;
    *slot = Some(Attachment { hooks, tag });
    drop(slot);
    // SAFETY: the callback follows the protocol. It stays, as another may have taken its place.
    unsafe { register(Some(callback)) };
    tracer.set_source(Arc::new(Attached { tag }));
    Ok(())
}

/// The tracer's hold on its attachment.
struct Attached {
    tag: u64,
}

impl Source for Attached {
    fn settle(&self) {
        with_attachment(|held| (held.tag == self.tag).then(|| held.hooks.settle()));
    }

    fn detach(&self) {
        let is_ours =
            |slot: &Option<Attachment>| matches!(slot, Some(held) if held.tag == self.tag);
        if SLOT.read().is_ok_and(|slot| is_ours(&slot)) {
            let mut slot = SLOT.write().unwrap_or_else(PoisonError::into_inner);
            if is_ours(&slot) {
                *slot = None;
            }
        }
    }
}

unsafe extern "C" fn callback(domain: u32, op: u32, data: *mut c_void) -> i32 {
    let answer = with_attachment(|held| match domain {
        // SAFETY: the data is what HIP passes for this domain.
        ACTIVITY_DOMAIN_HIP_API => unsafe { announce(held, op, data) },
        // SAFETY: as above.
        ACTIVITY_DOMAIN_HIP_OPS => unsafe { report(held, op, data) },
        _ => None,
    });
    answer.map_or(TRACER_DISABLED, |()| TRACER_ENABLED)
}

/// # Safety
/// `data` must be what HIP passes for an API call.
unsafe fn announce(held: &Attachment, op: u32, data: *mut c_void) -> Option<()> {
    let (hip, _) = held.hooks.function(op)?;
    // An id tells a call's work from what was launched during a pause.
    let id = (held.hooks.is_recording()).then(|| held.hooks.session.recorder.correlation_id());
    let id = held.tag | id.map_or(0, CorrelationId::get);
    let phases: [(usize, PhaseCallback); 2] = [
        (hip.layout.phase_enter, enter),
        (hip.layout.phase_exit, exit),
    ];
    // SAFETY: the layout is that of this HIP, and has these fields.
    unsafe {
        data.byte_add(ApiLayout::CORRELATION_ID)
            .cast::<u64>()
            .write(id);
        for (offset, phase) in phases {
            data.byte_add(offset).cast::<PhaseCallback>().write(phase);
        }
    }
    Some(())
}

unsafe extern "C" fn enter(op: u32, data: *mut c_void) {
    // SAFETY: HIP passes the data that `announce` wrote to, with the arguments.
    unsafe { phase(Hooks::enter, op, data) }
}

unsafe extern "C" fn exit(op: u32, data: *mut c_void) {
    // SAFETY: as in `enter`.
    unsafe { phase(Hooks::exit, op, data) }
}

/// # Safety
/// `data` must be that of an announced call, with its arguments.
#[inline(always)]
unsafe fn phase(step: unsafe fn(&Hooks, u32, *const c_void, u64), op: u32, data: *mut c_void) {
    // SAFETY: `announce` wrote it.
    let id = unsafe {
        data.byte_add(ApiLayout::CORRELATION_ID)
            .cast::<u64>()
            .read()
    };
    // SAFETY: the caller vouches for the data.
    with_attachment(|held| (held.own_id(id)).map(|id| unsafe { step(&held.hooks, op, data, id) }));
}

/// # Safety
/// `data` must be what HIP passes for device work.
unsafe fn report(held: &Attachment, op: u32, data: *mut c_void) -> Option<()> {
    if data.addr() > RECORD_PROMISED {
        // SAFETY: anything else is a record, lent for the call.
        let mut record = unsafe { data.cast::<activity_record_t>().read() };
        // Work of an untraced call has no id. That of an earlier trace does not belong here.
        if record.correlation_id != 0 {
            record.correlation_id = held.own_id(record.correlation_id)?;
        }
        // SAFETY: as above.
        unsafe { held.hooks.work(&record, false) };
    }
    held.hooks.wants_work(op).then_some(())
}
