//! What we remember of work in flight, and the slices that it becomes.

use std::sync::Arc;

use hsa_sys::hsa_agent_t;

use super::DeviceTimer;
use super::authors::Author;
use super::packet::{AqlPacket, DispatchPacket, PacketKind};
use super::signal::Signal;
use super::transfer::Transfer;
use crate::capture::graphs::submitted::{Part, Place, SubmittedReplay};
use crate::capture::graphs::{ClassKey, Shape};
use crate::capture::hsa::event_thread;
use crate::capture::kernels::args::Args;
use crate::capture::kernels::blit::BlitArguments;
use crate::capture::kernels::code_objects::{Kernel, KernelCache};
use crate::capture::kernels::resources::Resources;
use crate::event::category;
use crate::spool::Urgency;
use crate::spool::record::{Arg, Audience, Launches, Links, Name, Text};
use crate::sys::clock::Timestamp;
use crate::tracer::{Category, CorrelationId, Queue, Recorder, SliceGuard};

pub(super) struct Vocabulary {
    submissions: Category,
    submit_kernel: Name,
    submit_copy: Name,
    submit_barrier: Name,
    kernel: Name,
    barrier: Name,
    pub(super) source_agent: Name,
    pub(super) destination_agent: Name,
    pub(super) bandwidth: Name,
    thread_trace: Name,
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
    let (category, urgency) = (&timer.vocabulary.submissions, event_thread::urgency());
    let mut stack = None;
    if urgency == Urgency::CanWait {
        timer.session.watch_this_thread();
        if category.is_enabled() {
            stack = timer.session.stack_arg();
        }
    }
    let with_stack = stack.map(|stack| {
        let both = [stack, stack.meant_for(Audience::Work)];
        Args::from_iter(args.iter().copied().chain(both))
    });
    let slice = category
        .slice(name)
        .args(with_stack.as_deref().unwrap_or(args))
        .links(links)
        .urgency(urgency);
    (id, slice.enter())
}

/// If the kernel never ends, the report names it.
fn submit_kernel(timer: &DeviceTimer, kernel: &Kernel) -> CorrelationId {
    if kernel.blit.is_some() {
        return submit_copy(timer).0;
    }
    let words = &timer.vocabulary;
    let title = Arg::text(
        words.kernel,
        kernel.name(&timer.session.kernel_names).text(),
    )
    .meant_for(Audience::Title);
    submission(timer, words.submit_kernel, &[title], Launches::Surely).0
}

fn submit_barrier(timer: &DeviceTimer) -> CorrelationId {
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

pub(super) struct TimedWork {
    pub(super) kind: WorkKind,
    launch: Option<CorrelationId>,
    /// The replay that it is a piece of, and where it stands in that.
    piece: Option<(Arc<SubmittedReplay>, Option<Place>)>,
}

pub(super) enum WorkKind {
    Kernel {
        kernel: Arc<Kernel>,
        dispatch: DispatchPacket,
        /// If the runtime copies or fills with it. Its arguments may be gone by its end.
        blit: Option<Box<BlitArguments>>,
        /// The names of the files that its thread trace is in.
        capture: Option<Arc<str>>,
    },
    Barrier,
    Copy(Box<Transfer>),
    /// A packet that gets no slice. Its signal is held so that it cannot overtake earlier work.
    Untraced,
}

impl WorkKind {
    /// Its class in a graph, and its size.
    #[inline]
    fn as_piece(&self, timer: &DeviceTimer) -> Option<(ClassKey, Option<u64>)> {
        Some(match self {
            Self::Kernel {
                kernel,
                blit: Some(blit),
                ..
            } => match kernel.blit?.is_fill() {
                true => (ClassKey::Fill, blit.bytes),
                false => (ClassKey::Copy, blit.bytes),
            },
            Self::Kernel {
                kernel, dispatch, ..
            } => {
                let shape = Shape {
                    grid: dispatch.grid,
                    workgroup: dispatch.workgroup.map(u32::from),
                };
                let name = kernel.name(&timer.session.kernel_names).interned();
                (ClassKey::Kernel(name, Some(shape)), None)
            }
            Self::Copy(transfer) => (ClassKey::Copy, transfer.bytes),
            Self::Barrier | Self::Untraced => return None,
        })
    }
}

/// Tells what the packets of one queue are.
#[derive(Default)]
pub(super) struct WorkReader {
    kernels: KernelCache,
}

impl WorkReader {
    /// `None` if the packet gets no slice.
    #[inline]
    pub(super) fn work_of(
        &mut self,
        timer: &DeviceTimer,
        packet: &AqlPacket,
        author: Author,
    ) -> Option<TimedWork> {
        let is_traced = author.is_traced(timer.session);
        let kind = is_traced.then(|| self.kind_of(timer, packet)).flatten();
        let launch = author.launch.or_else(|| match kind.as_ref()? {
            WorkKind::Kernel { kernel, .. } => Some(submit_kernel(timer, kernel)),
            _ => Some(submit_barrier(timer)),
        });
        TimedWork::new(timer, kind, Author { launch, ..author })
    }

    #[inline]
    fn kind_of(&mut self, timer: &DeviceTimer, packet: &AqlPacket) -> Option<WorkKind> {
        let session = timer.session;
        let dispatch = match packet.kind() {
            PacketKind::Kernel(dispatch) => dispatch,
            PacketKind::Barrier => {
                return session.barriers.is_admitted().then_some(WorkKind::Barrier);
            }
            PacketKind::Commands | PacketKind::Unknown => return None,
        };
        let kernel = (self.kernels).get(&session.code_objects, dispatch.kernel_object);
        let arguments = dispatch.arguments as *const u64;
        // SAFETY: the host has just written this kernel's arguments there.
        let word = |index| unsafe { arguments.add(index).read_volatile() };
        let blit = kernel.blit.filter(|_| !arguments.is_null());
        let category = if blit.is_some() {
            &session.copies
        } else {
            &session.kernels
        };
        category.is_admitted().then(|| WorkKind::Kernel {
            kernel,
            dispatch,
            blit: blit.map(|blit| Box::new(blit.read(word))),
            capture: None,
        })
    }
}

impl TimedWork {
    pub(super) const UNTRACED: Self = Self {
        kind: WorkKind::Untraced,
        launch: None,
        piece: None,
    };

    /// Each packet and copy of a replay must come here, also one that gets no slice and so has no kind.
    #[inline]
    pub(super) fn new(timer: &DeviceTimer, kind: Option<WorkKind>, author: Author) -> Option<Self> {
        let mut piece = None;
        if let Part::Timed(share) = author.part {
            let class = kind.as_ref().and_then(|kind| kind.as_piece(timer));
            let place = share.pass(class, timer.session);
            piece = class.map(|_| (share.replay, place));
        }
        Some(Self {
            kind: kind?,
            launch: author.launch,
            piece,
        })
    }

    /// `timing` is the signal that timed the work, which has finished. `held` is the program's.
    #[inline]
    pub(super) fn record(
        &self,
        timer: &DeviceTimer,
        place: &QueueLocation,
        timing: Signal,
        held: Option<Signal>,
    ) {
        let session = timer.session;
        let runtime = &timer.runtime;
        let words = &timer.vocabulary;
        let signal = timing.handle();
        let time = match self.kind {
            WorkKind::Untraced => return,
            WorkKind::Copy(_) => runtime.time_of_copy(signal),
            _ if timing.is_stamped() => runtime.time_of_packet(place.agent, signal),
            _ => None,
        };
        let Some(ticks) = time else {
            return session.recorder.spool.count_loss();
        };
        let at = |ticks: u64| Timestamp::from_nanos(ticks.saturating_mul(runtime.nanos_per_tick));
        let time = at(ticks.start)..at(ticks.end);

        let mut args = Args::new();
        let (category, name): (_, Text<'_>) = match &self.kind {
            WorkKind::Kernel {
                kernel,
                dispatch,
                blit,
                capture,
            } => {
                args.extend((capture.as_deref()).map(|files| Arg::new(words.thread_trace, files)));
                if let Some((blit, arguments)) = kernel.blit.zip(blit.as_deref()) {
                    let transfer = Transfer::of_blit(timer, blit, arguments, place.gpu);
                    transfer.describe(timer, &time, &mut args);
                    (&session.copies, transfer.name.into())
                } else {
                    describe_kernel(timer, kernel, dispatch, &mut args);
                    (&session.kernels, kernel.name(&session.kernel_names).text())
                }
            }
            WorkKind::Barrier => (&session.barriers, words.barrier.into()),
            WorkKind::Copy(transfer) => {
                timer.copies.remember_time(held, ticks);
                transfer.describe(timer, &time, &mut args);
                (&session.copies, transfer.name.into())
            }
            WorkKind::Untraced => return,
        };
        if let Some((submitted, Some(place))) = &self.piece {
            (submitted.replay).describe(submitted.identity(*place), session, &mut args);
        }
        category
            .work(&Queue::unnamed(place.gpu, place.queue), name)
            .args(&args)
            .launched_by(self.launch)
            .in_replay(self.piece.as_ref().map(|(it, _)| it.replay.key))
            .by_stream(!session.options.content.group_by_queue)
            .reported_by_runtime(event_thread::urgency())
            .record(time);
    }
}

#[inline]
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
