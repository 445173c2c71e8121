//! An embedder's tracer has no `OnLoad`, and may start when HIP has long been running. So it finds
//! out for itself about the GPUs.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Hip;
use super::thread_state::ThreadState;
use crate::capture::Session;
use crate::capture::runtime::running_hsa;

#[derive(Clone)]
pub(super) struct LateStart {
    serial: u64,
    /// If so, threads may have chosen their devices before we came.
    hsa_was_running: bool,
    gpus_known: OnceLock<()>,
}

impl LateStart {
    pub(super) fn new() -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        Self {
            serial: SERIALS.fetch_add(1, Relaxed),
            hsa_was_running: running_hsa().is_some(),
            gpus_known: OnceLock::new(),
        }
    }

    /// Tells apart the tracers of one process. It counts from 1.
    #[inline(always)]
    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    pub(super) fn hsa_was_running(&self) -> bool {
        self.hsa_was_running
    }

    /// Starting the runtime ourselves would change the program, so this does nothing until it is up.
    #[inline]
    pub(super) fn learn_gpus(&self, session: &Session) {
        if self.gpus_known.get().is_none()
            && let Some(hsa) = running_hsa()
            // SAFETY: that is the function's type.
            && let Some(iterate) = unsafe { hsa.function(c"hsa_iterate_agents") }
            // SAFETY: as above.
            && let Some(info) = unsafe { hsa.function(c"hsa_agent_get_info") }
        {
            self.gpus_known
                .get_or_init(|| session.gpus.discover(iterate, info, &session.recorder));
        }
    }

    /// Learns what it can from a call that is about to begin.
    #[inline]
    pub(super) fn catch_up(&self, hip: &Hip, state: &ThreadState) {
        self.learn_gpus(&hip.session);
        if state.seen_by.get() < self.serial {
            state.seen_by.set(self.serial);
            // An earlier tracer may have found it, but this one has to as well.
            state.result.set(None);
            if self.hsa_was_running && hip.session.gpus.hip_count() > 1 {
                state.device.set(None);
            }
        }
    }
}
