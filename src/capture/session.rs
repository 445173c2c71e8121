//! What the sources of one trace share.

use std::sync::{Arc, Mutex, OnceLock};

use super::driver::Driver;
use super::gpus::Gpus;
use super::graphs::LayerNames;
use super::kernels::args::KernelKeys;
use super::kernels::code_objects::CodeObjects;
use super::kernels::names::KernelNames;
use super::lock;
use super::options::{DeviceSource, RunOptions};
use super::pointers::CopyNames;
use super::stacks::{CallStacks, OwnPython, Watch};
use super::tables::Tables;
use crate::event::{argument, category};
use crate::spool::record::{Arg, Name, StackId};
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
    pub(super) stack_key: Name,
    pub(super) stacks: Option<CallStacks>,
    /// Set if a launcher watches the threads.
    watch: Option<Watch>,
    /// Set if the driver's word on each GPU in use is wanted.
    driver: Option<Arc<Driver>>,
    pub(super) traces_rccl: bool,
    /// Called at HIP's calls, for a source that waits for its library to be loaded.
    pub(super) on_hip_call: OnceLock<fn()>,
    tables: Mutex<Tables>,
    device_source: OnceLock<DeviceSource>,
}

impl Session {
    pub(super) fn new(recorder: Recorder, mut options: RunOptions) -> Self {
        if options.thread_trace.is_on() {
            // Thread trace has to put packets around a kernel's.
            options.content.device_source = Some(DeviceSource::Hsa);
        }
        let (content, spool) = (&options.content, &recorder.spool);
        let has_stacks = content.categories.admits(category::CALL_STACK);
        let is_watched = options.output.launcher.is_some() && content.watches_threads();
        let is_sampled = is_watched && content.samples_a_second().is_some();
        let python = (has_stacks || is_sampled)
            .then(|| OwnPython::find(spool))
            .flatten();
        Self {
            stack_key: spool.intern(argument::STACK),
            stacks: has_stacks.then(|| CallStacks::new(spool, python)).flatten(),
            watch: is_watched.then(|| Watch {
                spool: Arc::clone(spool),
                is_sampled,
                python,
            }),
            driver: content.readings_a_second().map(|_| Driver::new(spool)),
            traces_rccl: content.categories.admits(category::RCCL_API),
            on_hip_call: OnceLock::new(),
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

    /// The calling thread's, if calls get stacks.
    #[inline(always)]
    pub(super) fn stack(&self) -> Option<StackId> {
        self.stacks.as_ref()?.here()
    }

    /// The same as an argument, for a slice that is being recorded.
    #[inline(always)]
    pub(super) fn stack_arg(&self) -> Option<Arg<'static>> {
        let stacks = self.stacks.as_ref()?;
        let stack = self
            .recorder
            .spool
            .is_recording()
            .then(|| stacks.here())??;
        Some(Arg::stack(self.stack_key, stack))
    }

    /// Says that the calling thread is one of the program's, and uses a GPU.
    #[inline(always)]
    pub(super) fn watch_this_thread(&self) {
        if let Some(watch) = &self.watch {
            watch.this_thread();
        }
    }

    /// Says that this GPU has work of the program's.
    #[inline(always)]
    pub(super) fn watch_gpu(&self, gpu: u16) {
        if let Some(driver) = &self.driver {
            driver.watch(gpu, &self.gpus);
        }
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
