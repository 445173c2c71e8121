//! What the sources of one trace share.

use std::sync::{Mutex, OnceLock};

use super::gpus::Gpus;
use super::graphs::LayerNames;
use super::kernels::args::KernelKeys;
use super::kernels::code_objects::CodeObjects;
use super::kernels::names::KernelNames;
use super::lock;
use super::options::{DeviceSource, RunOptions};
use super::pointers::CopyNames;
use super::tables::Tables;
use crate::event::{argument, category};
use crate::spool::record::Name;
use crate::sys::ForkGuard;
use crate::tracer::{Category, Recorder};

pub(crate) struct Session {
    pub(super) recorder: Recorder,
    pub(super) options: RunOptions,
    pub(super) process: ForkGuard,
    pub(super) kernels: Category,
    pub(super) copies: Category,
    pub(super) barriers: Category,
    pub(super) copy_bytes: Name,
    pub(super) copy_names: CopyNames,
    pub(super) graph_node: Name,
    pub(super) graph_layer: Name,
    pub(super) layer_names: LayerNames,
    pub(super) kernel_keys: KernelKeys,
    pub(super) kernel_names: KernelNames,
    pub(super) code_objects: CodeObjects,
    pub(super) gpus: Gpus,
    tables: Mutex<Tables>,
    device_source: OnceLock<DeviceSource>,
}

impl Session {
    pub(super) fn new(recorder: Recorder, mut options: RunOptions) -> Self {
        if options.thread_trace.is_on() {
            // Thread trace has to put packets around a kernel's.
            options.content.device_source = Some(DeviceSource::Hsa);
        }
        Self {
            process: ForkGuard::for_this_process(),
            kernels: recorder.category(category::KERNEL_DISPATCH),
            copies: recorder.category(category::MEMORY_COPY),
            barriers: recorder.category(category::BARRIER),
            copy_bytes: recorder.spool.intern(argument::COPY_BYTES),
            copy_names: CopyNames::new(&recorder.spool),
            graph_node: recorder.spool.intern(argument::GRAPH_NODE),
            graph_layer: recorder.spool.intern(argument::GRAPH_LAYER),
            layer_names: LayerNames::new(&recorder.spool),
            kernel_keys: KernelKeys::new(&recorder),
            kernel_names: KernelNames::new(&recorder, &options.content),
            code_objects: CodeObjects::default(),
            gpus: Gpus::default(),
            tables: Mutex::new(Tables::NONE),
            device_source: OnceLock::new(),
            recorder,
            options,
        }
    }

    pub(super) fn name(&self, text: &str) -> Name {
        self.recorder.spool.intern(text)
    }

    /// False once the trace has ended, and in a forked child.
    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.recorder.spool.is_accepting()
    }

    /// HSA's tables, for a source that is starting. They have no slots unless `OnLoad` gave them.
    pub(super) fn tables(&self) -> Tables {
        *lock(&self.tables)
    }

    pub(super) fn set_tables(&self, tables: Tables) {
        *lock(&self.tables) = tables;
    }

    /// What the options ask for, or else the default.
    pub(super) fn wanted_device_source(&self, hip_is_traceable: bool) -> DeviceSource {
        let content = &self.options.content;
        // HIP's records cannot be grouped by queue: they name a queue of their own for each stream.
        let by_default = if hip_is_traceable && !content.group_by_queue {
            DeviceSource::Hip
        } else {
            DeviceSource::Hsa
        };
        content.device_source.unwrap_or(by_default)
    }

    /// A run has one source of device times, so the first choice stands.
    pub(super) fn choose_device_source(&self, source: DeviceSource) {
        self.device_source.get_or_init(|| source);
    }

    #[inline(always)]
    pub(super) fn device_source(&self) -> Option<DeviceSource> {
        self.device_source.get().copied()
    }
}
