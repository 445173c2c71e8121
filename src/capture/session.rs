//! What the hooks share. A runtime's callbacks carry no context, so there is one in a process.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use once_cell::sync::OnceCell;

use super::gpus::Gpus;
use super::hip::Hip;
use super::kernels::names::KernelNames;
use super::options::{Content, DeviceSource, Options};
use crate::event::vocabulary::{argument, category};
use crate::spool::record::Name;
use crate::tracer::{Category, Recorder};

/// Never freed, as a hook may be running on any thread at any time.
static CURRENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) struct Session {
    pub(crate) recorder: Recorder,
    pub(crate) content: Content,
    pub(crate) hip_api: Category,
    pub(crate) kernels: Category,
    pub(crate) copies: Category,
    pub(crate) barriers: Category,
    pub(crate) copy_bytes: Name,
    pub(crate) kernel_names: KernelNames,
    pub(crate) gpus: Gpus,
    pub(crate) device: crate::capture::hsa::device::State,
    pub(crate) host: crate::capture::hsa::State,
    pub(crate) triggers: crate::capture::triggers::Triggers,
    /// Set once we have HIP's callback; `None` inside if that HIP is unknown to us.
    pub(super) hip: OnceCell<Option<Hip>>,
    device_source: OnceCell<DeviceSource>,
}

impl Session {
    /// A session that no hook knows yet.
    pub(crate) fn new(recorder: Recorder, options: &Options) -> Self {
        let mut content = options.content.clone();
        if options.thread_trace.is_on() {
            // Thread trace has to put packets around a kernel's.
            content.device_source = Some(DeviceSource::Hsa);
        }
        Self {
            hip_api: recorder.category(category::HIP_API),
            kernels: recorder.category(category::KERNEL_DISPATCH),
            copies: recorder.category(category::MEMORY_COPY),
            barriers: recorder.category(category::BARRIER),
            copy_bytes: recorder.spool.intern(argument::COPY_BYTES),
            kernel_names: KernelNames::new(&recorder, &content),
            gpus: Gpus::default(),
            device: crate::capture::hsa::device::State::new(&recorder, options),
            host: crate::capture::hsa::State::new(&recorder),
            triggers: crate::capture::triggers::Triggers::new(&recorder.spool, options),
            hip: OnceCell::new(),
            device_source: OnceCell::new(),
            recorder,
            content,
        }
    }

    /// Makes it the one that the hooks record into.
    pub(crate) fn install(self) -> &'static Self {
        let session = Box::leak(Box::new(self));
        CURRENT.store(session, Release);
        session
    }

    #[inline(always)]
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: it is null or leaked.
        unsafe { CURRENT.load(Acquire).as_ref() }
    }

    pub(crate) fn name(&self, text: &str) -> Name {
        self.recorder.spool.intern(text)
    }

    /// A run has one source, so the first answer stands.
    pub(crate) fn settle_device_source(&self, hip_is_loaded: bool) -> DeviceSource {
        // What HIP's records call a queue is one for each stream.
        let by_default = if hip_is_loaded && !self.content.group_by_queue {
            DeviceSource::Hip
        } else {
            DeviceSource::Hsa
        };
        *self
            .device_source
            .get_or_init(|| self.content.device_source.unwrap_or(by_default))
    }

    #[inline(always)]
    pub(crate) fn device_source(&self) -> Option<DeviceSource> {
        self.device_source.get().copied()
    }
}
