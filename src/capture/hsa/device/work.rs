//! What we remember of work in flight, and the slices that it becomes.

use std::ops::Range;
use std::sync::Arc;

use hsa_sys::hsa_agent_t;

use super::DeviceTimer;
use super::packet::DispatchPacket;
use super::signal::Signal;
use crate::capture::hsa::event_thread;
use crate::capture::kernels::args::Args;
use crate::capture::kernels::code_objects::Kernel;
use crate::capture::kernels::resources::Resources;
use crate::event::{argument, category};
use crate::spool::record::{Arg, Audience, Launches, Links, Name, Text};
use crate::sys::clock::Timestamp;
use crate::tracer::{Category, CorrelationId, Recorder, SliceGuard};

pub(super) struct Vocabulary {
    submissions: Category,
    submit_kernel: Name,
    submit_copy: Name,
    submit_barrier: Name,
    kernel: Name,
    barrier: Name,
    source_agent: Name,
    destination_agent: Name,
    bandwidth: Name,
    thread_trace: Name,
    copy_bytes: Name,
}

impl Vocabulary {
    pub(super) fn new(recorder: &Recorder) -> Self {
        let name = |text| recorder.spool.intern(text);
        Self {
            submissions: recorder.category(category::SUBMISSION),
            submit_kernel: name("SubmitKernel"),
            submit_copy: name("SubmitCopy"),
            submit_barrier: name("SubmitBarrier"),
            kernel: name("kernel"),
            barrier: name("Barrier"),
            source_agent: name("src_agent"),
            destination_agent: name("dst_agent"),
            bandwidth: name("bandwidth_gbps"),
            thread_trace: name("thread_trace"),
            copy_bytes: name(argument::COPY_BYTES),
        }
    }
}

/// Begins a slice on this thread for an arrow to start from.
fn submission<'s>(
    timer: &'s DeviceTimer,
    name: Name,
    args: &[Arg<'_>],
    launches: Launches,
) -> (CorrelationId, SliceGuard<'s>) {
    let id = timer.session.recorder.correlation_id();
    let links = Links {
        correlation: Some(id.get()),
        launches,
        ..Links::default()
    };
    let slice = timer.vocabulary.submissions.slice(name);
    let slice = slice
        .args(args)
        .links(links)
        .urgency(event_thread::urgency());
    (id, slice.enter())
}

/// If the kernel never ends, the report names it.
pub(super) fn submit_kernel(timer: &DeviceTimer, kernel: &Kernel) -> CorrelationId {
    let words = &timer.vocabulary;
    let title = Arg::text(words.kernel, kernel.name(&timer.session.kernel_names))
        .meant_for(Audience::Title);
    submission(timer, words.submit_kernel, &[title], Launches::Surely).0
}

pub(super) fn submit_barrier(timer: &DeviceTimer) -> CorrelationId {
    let name = timer.vocabulary.submit_barrier;
    submission(timer, name, &[], Launches::Perhaps).0
}

/// The slice is to cover the call, which may yet fail.
pub(super) fn submit_copy(timer: &DeviceTimer) -> (CorrelationId, SliceGuard<'_>) {
    let name = timer.vocabulary.submit_copy;
    submission(timer, name, &[], Launches::Perhaps)
}

/// The GPU and queue that a ring's work runs on.
pub(super) struct QueueLocation {
    pub(super) agent: hsa_agent_t,
    pub(super) gpu: u16,
    pub(super) queue: u32,
}

/// One copy, as its slice tells it.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) name: Name,
    /// From where and to where, as far as the call says.
    pub(super) agents: [Option<Name>; 2],
    pub(super) bytes: u64,
}

pub(super) enum TimedWork {
    Kernel {
        launch: CorrelationId,
        kernel: Arc<Kernel>,
        dispatch: DispatchPacket,
        /// The names of the files that its thread trace is in.
        capture: Option<Arc<str>>,
    },
    Barrier(CorrelationId),
    Copy(CorrelationId, Transfer),
    /// A packet that gets no slice. Its signal is held so that it cannot overtake earlier work.
    Untraced,
}

impl TimedWork {
    /// `ours` is the signal that timed the work, which has finished. `held` is the program's.
    pub(super) fn record(
        &self,
        timer: &DeviceTimer,
        place: &QueueLocation,
        ours: Signal,
        held: Option<Signal>,
    ) {
        let session = timer.session;
        let runtime = &timer.runtime;
        let words = &timer.vocabulary;
        let signal = ours.handle();
        let time = match self {
            Self::Untraced => return,
            Self::Copy(..) => runtime.time_of_copy(signal),
            _ if ours.is_stamped() => runtime.time_of_packet(place.agent, signal),
            _ => None,
        };
        let Some(ticks) = time else {
            return session.recorder.spool.count_loss();
        };
        let at = |ticks: u64| Timestamp::from_nanos(ticks.saturating_mul(runtime.nanos_per_tick));
        let time = at(ticks.start)..at(ticks.end);

        let mut args = Args::new();
        let (category, name, launch): (_, Text<'_>, _) = match self {
            Self::Kernel {
                launch,
                kernel,
                dispatch,
                capture,
            } => {
                describe_kernel(timer, kernel, dispatch, &mut args);
                args.extend(
                    capture
                        .as_deref()
                        .map(|files| Arg::new(words.thread_trace, files)),
                );
                (&session.kernels, kernel.name(&session.kernel_names), launch)
            }
            Self::Barrier(launch) => (&session.barriers, words.barrier.into(), launch),
            Self::Copy(launch, transfer) => {
                timer.copies.remember_time(held, ticks);
                describe_copy(words, transfer, &time, &mut args);
                (&session.copies, transfer.name.into(), launch)
            }
            Self::Untraced => return,
        };
        category
            .work(&crate::tracer::Queue::unnamed(place.gpu, place.queue), name)
            .args(&args)
            .launched_by(*launch)
            .reported_by_runtime(!session.options.content.group_by_queue)
            .record(time);
    }
}

fn describe_kernel(
    timer: &DeviceTimer,
    kernel: &Kernel,
    dispatch: &DispatchPacket,
    args: &mut Args<'_>,
) {
    let keys = &timer.session.kernel_keys;
    keys.add_shape(
        dispatch.grid.map(u64::from),
        dispatch.workgroup.map(u64::from),
        args,
    );
    let declared = kernel.resources.unwrap_or(Resources {
        lds_bytes: dispatch.lds_bytes,
        ..Resources::default()
    });
    let resources = Resources {
        scratch_bytes: dispatch.scratch_bytes,
        ..declared
    };
    keys.add_resources(resources, args);
    if let Some(bytes @ 1..) = dispatch.lds_bytes.checked_sub(declared.lds_bytes) {
        args.push(Arg::new(keys.dynamic_lds_bytes, bytes));
    }
}

fn describe_copy(
    words: &Vocabulary,
    transfer: &Transfer,
    time: &Range<Timestamp>,
    args: &mut Args<'_>,
) {
    args.push(Arg::new(words.copy_bytes, transfer.bytes));
    let keys = [words.source_agent, words.destination_agent];
    args.extend(
        (keys.into_iter().zip(transfer.agents))
            .filter_map(|(key, agent)| Some(Arg::text(key, agent?))),
    );
    if let Some(nanos @ 1..) = time.end.as_nanos().checked_sub(time.start.as_nanos()) {
        let rate = transfer.bytes as f64 / nanos as f64;
        args.push(Arg::new(words.bandwidth, (rate * 1e3).round() / 1e3));
    }
}
