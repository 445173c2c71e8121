//! Holds HIP's callback for an embedder's tracer.
//!
//! An embedder may attach one tracer after another, so each callback holds a read lock, and the
//! [`Hip`] of a finished trace can be freed.

use std::sync::{Arc, LazyLock, PoisonError, Weak};

use crossbeam_utils::sync::ShardedLock;
use roctracer_sys::RegisterTracerCallback_fn;

use super::{AttachError, Options, unknown_hip};
use crate::capture::hip::callback::{self, Holder};
use crate::capture::hip::late_start::LateStart;
use crate::capture::hip::settle::probe;
use crate::capture::hip::{Hip, LIBRARY, register_function, untimed_copies};
use crate::capture::{Session, catch_panic};
use crate::sys::library::Library;
use crate::tracer::{Source, Tracer};

static ATTACHED: LazyLock<ShardedLock<Option<Arc<Hip>>>> = LazyLock::new(ShardedLock::default);

/// A tracer's hold on [`ATTACHED`].
pub(super) struct Attachment {
    hip: Weak<Hip>,
    pub(super) register: RegisterTracerCallback_fn,
}

pub(super) fn take_slot(tracer: &Tracer, options: &Options) -> Result<(), AttachError> {
    let attachment = Attachment::new(&options.session(tracer)?, LateStart::new())?;
    tracer.attach(Box::new(attachment));
    Ok(())
}

impl Attachment {
    /// From now on the callback records into this session, once it is registered.
    pub(super) fn new(session: &Arc<Session>, late_start: LateStart) -> Result<Self, AttachError> {
        let library = Library::find(LIBRARY).ok_or(AttachError::HipNotLoaded)?;
        let hip = Hip::new(session, &library, Some(late_start));
        let hip = Arc::new(hip.map_err(unknown_hip(&library))?.with_results(&library));
        let register = register_function(&library).map_err(unknown_hip(&library))?;
        // A refusal must not take the write lock, which would make the attached tracer miss calls.
        if Self::with_hip(|_| Some(())).is_some() {
            return Err(AttachError::AlreadyAttached);
        }
        if hip.untimed_copies.may_be_under_way() {
            probe::visit(untimed_copies::exempt_this_thread);
        }
        let mut attached = ATTACHED.write().unwrap_or_else(PoisonError::into_inner);
        if attached.as_ref().is_some_and(|hip| hip.session.is_open()) {
            return Err(AttachError::AlreadyAttached);
        }
        let attachment = Self {
            hip: Arc::downgrade(&hip),
            register,
        };
        *attached = Some(hip);
        Ok(attachment)
    }

    pub(super) fn reads_freed_graphs(&self) -> bool {
        let names_late = |hip: Arc<Hip>| Some(hip.late_records.as_ref()?.names_kernels_late);
        self.hip.upgrade().and_then(names_late) == Some(true)
    }
}

impl Holder for Attachment {
    /// The tracer changes only between traces, so there is nothing to wait for while it does.
    #[inline]
    fn with_hip<T>(body: impl FnOnce(&Hip) -> Option<T>) -> Option<T> {
        let attached = ATTACHED.try_read().ok()?;
        body(attached.as_ref().filter(|hip| hip.session.is_open())?)
    }
}

impl Source for Attachment {
    fn start(&self) {
        // SAFETY: the callback follows the protocol.
        unsafe { (self.register)(Some(callback::callback::<Self>)) };
    }

    fn settle(&self) {
        if let Some(hip) = self.hip.upgrade().filter(|hip| hip.session.is_open()) {
            catch_panic((), || hip.settle());
        }
    }

    /// The callback stays registered: clearing the slot could remove another tool's.
    fn stop(&self) {
        let is_ours = |attached: &Option<Arc<Hip>>| {
            attached.as_ref().map(Arc::as_ptr) == Some(self.hip.as_ptr())
        };
        if ATTACHED.read().is_ok_and(|attached| is_ours(&attached)) {
            let mut attached = ATTACHED.write().unwrap_or_else(PoisonError::into_inner);
            if is_ours(&attached) {
                *attached = None;
            }
        }
    }
}
