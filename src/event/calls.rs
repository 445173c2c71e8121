//! How a runtime's function ties the host to the device, by its name. The hooks and the analyses
//! both go by this.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallEffect {
    None,
    SynchronizesDevice,
    SynchronizesStream,
    SynchronizesEvent,
    /// It may wait for any earlier work, as a free does.
    MaySynchronize,
    /// It waits for earlier work, and then for its own.
    BlockingCopy,
    /// It should not wait, but does if the host's memory is pageable.
    AsyncCopy,
    RecordsEvent,
    StreamWaitsForEvent,
}

impl CallEffect {
    /// `function` may be HIP's, CUDA's or HSA's.
    pub(crate) fn of(function: &str) -> Self {
        let name = ["hip", "cuda", "cu"]
            .iter()
            .find_map(|prefix| function.strip_prefix(prefix))
            .unwrap_or(function);
        match name.strip_suffix("_spt").unwrap_or(name) {
            "DeviceSynchronize" => Self::SynchronizesDevice,
            "StreamSynchronize" => Self::SynchronizesStream,
            "EventSynchronize" => Self::SynchronizesEvent,
            "CtxSynchronize"
            | "ExecutionCtxSynchronize"
            | "Free"
            | "FreeArray"
            | "FreeHost"
            | "HostFree"
            | "DeviceReset" => Self::MaySynchronize,
            "EventRecord" | "EventRecordWithFlags" | "ExecutionCtxRecordEvent" => {
                Self::RecordsEvent
            }
            "StreamWaitEvent" => Self::StreamWaitsForEvent,
            name if name.starts_with("hsa_") && name.contains("signal_wait") => {
                Self::MaySynchronize
            }
            name if !name.starts_with("Memcpy") && !name.starts_with("DrvMemcpy") => Self::None,
            name if name.contains("Async") => Self::AsyncCopy,
            _ => Self::BlockingCopy,
        }
    }

    /// Whether it waits for earlier work, and launches none.
    pub(crate) fn synchronizes(self) -> bool {
        matches!(
            self,
            Self::SynchronizesDevice
                | Self::SynchronizesStream
                | Self::SynchronizesEvent
                | Self::MaySynchronize
        )
    }

    pub(crate) fn blocks(self) -> bool {
        self.synchronizes() || self == Self::BlockingCopy
    }
}
