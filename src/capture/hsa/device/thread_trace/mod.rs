//! Thread trace: the instructions that a compute unit runs, captured through aqlprofile.
//!
//! A thread of its own gives captures their turns and writes their files.

mod aqlprofile;
mod captures;
mod files;
mod gpu;
mod loaded;
mod memory;
mod whole_device;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hsa_sys::{hsa_agent_t, hsa_executable_t};
use rustc_hash::FxHashMap;

use super::work::QueueLocation;
use super::{DeviceTimer, lock};
use crate::capture::catch_panic;
use crate::capture::kernels::code_objects::Kernel;
use crate::capture::options::thread_trace::ThreadTrace;
use crate::stacks::demangle::demangle;
use aqlprofile::Aqlprofile;
pub(super) use captures::CapturedKernel;
use files::CaptureFiles;
use gpu::TracedGpu;

const POLL_EVERY: Duration = Duration::from_millis(1);
/// How long the end of the program waits for kernels that are still to be captured.
const END_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct ThreadTracer {
    options: &'static ThreadTrace,
    library: Aqlprofile,
    files: CaptureFiles,
    state: Mutex<CaptureState>,
    is_ending: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct CaptureState {
    /// By agent. `None` for one that is not to be captured, or cannot be.
    gpus: FxHashMap<u64, Option<TracedGpu>>,
    /// By symbol, how often it has been launched, if the patterns choose it.
    launches: FxHashMap<Box<[u8]>, Option<u64>>,
    code_objects: u64,
    captures: u32,
}

impl ThreadTracer {
    pub(super) fn new(options: &'static ThreadTrace) -> Result<Self, String> {
        static IS_FIRST: AtomicBool = AtomicBool::new(true);
        if !IS_FIRST.swap(false, SeqCst) {
            return Err("aqlprofile cannot follow a second hsa_init".into());
        }
        Ok(Self {
            options,
            library: Aqlprofile::find(crate::capture::hsa::loader::rocr_has_aqlprofile())?,
            files: CaptureFiles::new(&options.folder)?,
            state: Mutex::default(),
            is_ending: false.into(),
            thread: Mutex::default(),
        })
    }

    /// The GPU of this agent, prepared on first use.
    fn gpu<'s>(
        &'static self,
        timer: &'static DeviceTimer,
        state: &'s mut CaptureState,
        agent: hsa_agent_t,
    ) -> Option<&'s mut TracedGpu> {
        if self.is_ending.load(SeqCst) {
            return None;
        }
        let prepare = || {
            let number = timer.session.gpus.of_agent(agent);
            let number = number.filter(|&number| self.options.chooses_gpu(number))?;
            let gpu = TracedGpu::new(timer, &self.library, self.options, agent, number);
            gpu.and_then(|gpu| self.start_thread(timer).map(|()| gpu))
                .inspect_err(|reason| {
                    crate::sys::say(&format!("no thread trace on GPU {number}: {reason}"))
                })
                .ok()
        };
        let gpu = state.gpus.entry(agent.handle);
        gpu.or_insert_with(prepare).as_mut()
    }

    fn start_thread(&'static self, timer: &'static DeviceTimer) -> Result<(), String> {
        extern "C" fn end_at_exit() {
            if let Some((timer, tracer)) = DeviceTimer::with_thread_trace() {
                catch_panic((), || tracer.end(timer));
            }
        }
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| {
            // SAFETY: the handler's code is never unloaded. As aqlprofile has just been used, it runs
            // before that library's destructors.
            unsafe { libc::atexit(end_at_exit) };
        });
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            let spawned = crate::sys::spawn_quiet_thread("rocfetto-att", move || {
                while !self.is_ending.load(SeqCst) {
                    catch_panic(false, || self.advance(timer));
                    std::thread::sleep(POLL_EVERY);
                }
            });
            *thread = Some(spawned.map_err(|error| format!("cannot start a thread: {error}"))?);
        }
        Ok(())
    }

    pub(crate) fn executable_frozen(
        &'static self,
        timer: &'static DeviceTimer,
        executable: hsa_executable_t,
    ) {
        let state = &mut *lock(&self.state);
        loaded::for_each(executable, |loaded| {
            state.code_objects += 1;
            let id = state.code_objects;
            let Some(gpu) = self.gpu(timer, state, loaded.agent) else {
                return;
            };
            self.files.write_code_object(&gpu.target, id, loaded.image);
            match gpu.load(&self.library, executable.handle, id, &loaded) {
                Ok(&gpu::CodeObject { place, .. }) => self.mark_now(gpu, place, 0),
                Err(status) => self.files.complain(
                    "marker",
                    &format!("aqlprofile cannot mark a code object (status {status:#x})"),
                ),
            }
        });
    }

    pub(crate) fn executable_destroyed(&'static self, executable: hsa_executable_t) {
        for gpu in lock(&self.state).gpus.values_mut().flatten() {
            let is_its = |object: &mut gpu::CodeObject| object.executable == executable.handle;
            for object in gpu.code_objects.extract_if(.., is_its).collect::<Vec<_>>() {
                self.mark_now(gpu, object.place, hsa_sys::AQLPROFILE_CODEOBJ_IS_UNLOAD);
            }
        }
    }

    /// Tells a whole-device capture in progress of a change to the loaded code.
    fn mark_now(
        &'static self,
        gpu: &mut TracedGpu,
        place: hsa_sys::aqlprofile_att_codeobj_data_t,
        bits: u32,
    ) {
        let data = hsa_sys::aqlprofile_att_codeobj_data_t { bits, ..place };
        if let Some(device) = &mut gpu.whole_device
            && device.pattern.is_some()
            && let Ok(marker) = self.library.marker(gpu.memory, data)
            && !device.run(marker.packets)
        {
            // The device may yet read it.
            std::mem::forget(marker);
        }
    }

    pub(super) fn queue_destroyed(&self, place: &QueueLocation) {
        if let Some(Some(gpu)) = lock(&self.state).gpus.get_mut(&place.agent.handle) {
            gpu.captures.abandon(Some(place.queue));
        }
    }

    /// Writes the kernel's packet, with a capture around it if it is chosen. Gives the pattern of
    /// the files that it will be in.
    pub(super) fn launch(
        &self,
        timer: &DeviceTimer,
        agent: hsa_agent_t,
        kernel: &Kernel,
        launch: CapturedKernel<'_>,
    ) -> Option<Arc<str>> {
        let packet = launch.packet;
        let before = launch.out.len();
        let out = launch.out;
        let pattern = self.capture(timer, agent, kernel, CapturedKernel { out, ..launch });
        if out.len() == before {
            out.push(packet);
        }
        pattern
    }

    fn capture(
        &self,
        timer: &DeviceTimer,
        agent: hsa_agent_t,
        kernel: &Kernel,
        launch: CapturedKernel<'_>,
    ) -> Option<Arc<str>> {
        let state = &mut *lock(&self.state);
        let gpu = state.gpus.get_mut(&agent.handle)?.as_mut()?;
        if gpu.whole_device.is_some() {
            // The thread may not have seen a resume yet, and this kernel must not slip past.
            self.follow_recording(gpu, &mut state.captures, true);
            return gpu.whole_device.as_ref()?.pattern.clone();
        }
        let count = state.launches.entry(kernel.symbol().into());
        let count = count.or_insert_with_key(|symbol| {
            let symbol = String::from_utf8_lossy(symbol);
            let name = demangle(symbol.trim_end_matches(".kd"));
            self.options.chooses_kernel(&name).then_some(0)
        });
        *count.as_mut()? += 1;
        count.filter(|&iteration| self.options.chooses_iteration(iteration))?;
        if launch.room < captures::EXTRA_PACKETS + gpu.code_objects.len() {
            let message = "a kernel is not captured, as its queue is too small for the markers";
            self.files.complain("room", message);
            return None;
        }
        state.captures += 1;
        let pattern: Arc<str> = CaptureFiles::pattern(gpu.number, state.captures).into();
        let runtime = &timer.runtime;
        let markers = gpu.markers();
        (gpu.captures)
            .add(
                runtime,
                &gpu.controls,
                markers,
                Arc::clone(&pattern),
                launch,
            )
            .then_some(pattern)
    }

    /// Starts or stops a whole-device capture.
    fn follow_recording(&self, gpu: &mut TracedGpu, captures: &mut u32, is_recording: bool) {
        let device = gpu.whole_device.as_mut();
        let Some(device) = device.filter(|device| device.pattern.is_some() != is_recording) else {
            return;
        };
        let [start, stop] = gpu.controls.packets;
        let has_answered = match device.pattern.take() {
            Some(pattern) => (device.run([stop]))
                .then(|| self.files.write_capture(&pattern, gpu.controls.read())),
            None => {
                let markers = (gpu.code_objects.iter()).flat_map(|object| object.marker.packets);
                device.run([start].into_iter().chain(markers)).then(|| {
                    *captures += 1;
                    device.pattern = Some(CaptureFiles::pattern(gpu.number, *captures).into());
                })
            }
        };
        if has_answered.is_none() {
            let message = format!("GPU {} does not answer, so it gets none", gpu.number);
            self.files.complain("stuck", &message);
        }
    }

    /// Does what is due. True if captures remain.
    fn advance(&self, timer: &DeviceTimer) -> bool {
        let agents: Vec<u64> = lock(&self.state).gpus.keys().copied().collect();
        let remaining = agents.into_iter().filter(|agent| {
            let take_stopped = || {
                let mut state = lock(&self.state);
                let gpu = state.gpus.get_mut(agent)?.as_mut()?;
                Some((gpu.captures.take_stopped()?, Arc::clone(&gpu.controls)))
            };
            // Files are written without the lock, which every launch takes.
            while let Some((stopped, controls)) = take_stopped() {
                stopped.finish(&timer.runtime, &controls, &self.files);
                timer.collector.wake();
            }
            let state = &mut *lock(&self.state);
            let Some(Some(gpu)) = state.gpus.get_mut(agent) else {
                return false;
            };
            let is_recording =
                timer.session.recorder.spool.is_recording() && !self.is_ending.load(SeqCst);
            self.follow_recording(gpu, &mut state.captures, is_recording);
            gpu.captures.give_turn(&self.files);
            !gpu.captures.is_empty()
        });
        remaining.count() > 0
    }

    /// Writes the captures that have finished, and releases the devices. Later kernels run
    /// uncaptured.
    pub(super) fn end(&self, timer: &DeviceTimer) {
        if self.is_ending.swap(true, SeqCst) {
            return;
        }
        let thread = lock(&self.thread).take();
        // All of its waits are bounded.
        thread.map(JoinHandle::join);
        let deadline = Instant::now() + END_PATIENCE;
        while self.advance(timer) && Instant::now() < deadline {
            std::thread::sleep(POLL_EVERY);
        }
        let gpus = std::mem::take(&mut lock(&self.state).gpus);
        for mut gpu in gpus.into_values().flatten() {
            if !gpu.captures.is_empty() {
                let message = "the program ended before all chosen kernels had run";
                self.files.complain("end", message);
                gpu.captures.abandon(None);
                // The device may yet write to the buffer.
                std::mem::forget(gpu.controls);
            }
        }
        self.library.is_closed.store(true, SeqCst);
    }
}
