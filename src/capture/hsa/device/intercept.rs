//! What happens to each packet on its way from the program's queue to the device's.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::DeviceTimer;
use super::in_flight::{Feeder, PendingWork, WorkRing};
use super::packet::{AqlPacket, PacketKind};
use super::signal::Signal;
use super::thread_trace::CapturedKernel;
use super::work::{self, QueueLocation, TimedWork};
use crate::capture::catch_panic;
use crate::capture::kernels::code_objects::KernelCache;
use crate::tracer::CorrelationId;

/// Our part of one intercepted queue.
pub(super) struct Interceptor {
    timer: &'static DeviceTimer,
    pub(super) ring: Arc<WorkRing>,
    size: usize,
    /// By packet index, the HIP call that wrote the packet. The thread that hands us a packet may
    /// be another: streams share queues, and a full queue is drained later by ROCr's event thread.
    launches: Box<[AtomicU64]>,
    /// The program's packets, if another tool rewrites them before we get them.
    originals: Option<*const AqlPacket>,
    rewriter: UnsafeCell<Rewriter>,
}

// SAFETY: only the packet handler touches the rewriter, and ROCr calls it under the queue's lock.
unsafe impl Sync for Interceptor {}
// SAFETY: the queue's packets belong to no thread.
unsafe impl Send for Interceptor {}

/// Who wrote a packet.
#[derive(Clone, Copy)]
enum Author {
    /// With the HIP call that did, if that is traced.
    Program(Option<CorrelationId>),
    OtherTool,
}

struct Rewriter {
    feeder: Feeder,
    kernels: KernelCache,
    out: Vec<AqlPacket>,
    /// How many packets thread trace may add. ROCr cannot pass on a whole ring at once.
    room: usize,
    wakes_collector: bool,
}

impl Interceptor {
    pub(super) fn new(
        timer: &'static DeviceTimer,
        place: QueueLocation,
        queue: &hsa_sys::hsa_queue_t,
        is_shared: bool,
    ) -> Self {
        let size = (queue.size as usize).next_power_of_two();
        let feeder = Feeder::new(timer, place, size);
        Self {
            timer,
            size,
            ring: Arc::clone(&feeder.ring),
            // Writers reserve packet indices before the ring has room, so more than `size` can be
            // reserved at once.
            launches: (0..2 * size).map(|_| AtomicU64::new(0)).collect(),
            originals: is_shared.then_some(queue.base_address.cast_const().cast()),
            rewriter: UnsafeCell::new(Rewriter {
                feeder,
                kernels: KernelCache::default(),
                out: Vec::new(),
                room: 0,
                wakes_collector: false,
            }),
        }
    }

    #[inline]
    fn launch_at(&self, index: u64) -> &AtomicU64 {
        &self.launches[index as usize & (self.launches.len() - 1)]
    }

    /// `launch` has reserved `count` packets from `first` on.
    #[inline]
    pub(super) fn attribute(&self, first: u64, count: u64, launch: CorrelationId) {
        for offset in 0..count.min(self.launches.len() as u64) {
            self.launch_at(first.wrapping_add(offset))
                .store(launch.get(), Relaxed);
        }
    }

    /// `index` is that of the program's next packet, and moves on if this is it.
    #[inline]
    fn author_of(&self, packet: &AqlPacket, index: &mut u64) -> Author {
        // SAFETY: the ring has `size` packets, and one stays there until its handlers have returned.
        let original = |ring: *const AqlPacket| unsafe {
            ring.add(*index as usize % self.size).read_volatile()
        };
        if (self.originals.map(original)).is_some_and(|original| !packet.stands_for(&original)) {
            return Author::OtherTool;
        }
        let slot = self.launch_at(*index);
        *index += 1;
        Author::Program(CorrelationId::new(slot.load(Relaxed)).inspect(|_| slot.store(0, Relaxed)))
    }
}

impl Rewriter {
    /// Appends to `out` the packets that the device gets in place of this one.
    #[inline]
    fn rewrite(&mut self, timer: &'static DeviceTimer, packet: AqlPacket, author: Author) {
        let session = timer.session;
        let is_recording = || session.recorder.spool.is_recording();
        let (launch, is_traced) = match (author, packet.kind()) {
            (Author::Program(launch), _) => (launch, launch.is_some() || is_recording()),
            // Its kernels take the GPU's time too. Its barriers are none of the program's business.
            (Author::OtherTool, PacketKind::Kernel(_)) => (None, is_recording()),
            (Author::OtherTool, _) => (None, false),
        };
        let work = match packet.kind() {
            PacketKind::Unknown => return self.out.push(packet),
            PacketKind::Kernel(dispatch) if is_traced && session.kernels.is_admitted() => {
                let code_objects = &session.code_objects;
                let kernel = self.kernels.get(code_objects, dispatch.kernel_object);
                let launch = launch.unwrap_or_else(|| work::submit_kernel(timer, &kernel));
                TimedWork::Kernel {
                    launch,
                    kernel,
                    dispatch,
                    capture: None,
                }
            }
            PacketKind::Barrier if is_traced && session.barriers.is_admitted() => {
                TimedWork::Barrier(launch.unwrap_or_else(|| work::submit_barrier(timer)))
            }
            _ if packet.completion().handle == 0 || self.feeder.ring.is_idle() => {
                return self.out.push(packet);
            }
            _ => TimedWork::Untraced,
        };
        self.follow(timer, packet, work);
    }

    /// Hands the work to the collector, and passes the packet on with our completion signal in it.
    #[inline]
    fn follow(&mut self, timer: &DeviceTimer, packet: AqlPacket, mut work: TimedWork) {
        // SAFETY: the program has just submitted the packet.
        let held = unsafe { Signal::of_program(packet.completion()) };
        let can_replace = held.is_some() || packet.completion().handle == 0;
        let signal = can_replace.then(|| self.feeder.take_signal());
        let Some(signal) = signal.flatten() else {
            if !matches!(work, TimedWork::Untraced) {
                timer.session.recorder.spool.count_loss();
            }
            return self.out.push(packet);
        };
        let packet = packet.completing(signal.handle());
        if let (
            Some(tracer),
            TimedWork::Kernel {
                kernel, capture, ..
            },
        ) = (&timer.thread_trace, &mut work)
        {
            let place = &self.feeder.ring.place;
            let before = self.out.len();
            let launch = CapturedKernel {
                packet,
                signal,
                queue: place.queue,
                room: self.room,
                out: &mut self.out,
            };
            *capture = tracer.launch(timer, place.agent, kernel, launch);
            self.room = self.room.saturating_sub(self.out.len() - before - 1);
        } else {
            self.out.push(packet);
        }
        self.wakes_collector |= self.feeder.send(PendingWork {
            signal,
            held,
            in_order: packet.is_in_order(),
            work,
        });
    }
}

/// # Safety
/// Only ROCr calls this, with the data that it was registered with: an [`Interceptor`].
pub(super) unsafe extern "C" fn handle_packets(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    interceptor: *mut c_void,
    writer: hsa_sys::hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the interceptor outlives its queue, whose lock we are under.
    let (interceptor, rewriter) = unsafe {
        let interceptor = &*interceptor.cast::<Interceptor>();
        (interceptor, &mut *interceptor.rewriter.get())
    };
    // SAFETY: the runtime lends that many packets.
    let packets =
        unsafe { std::slice::from_raw_parts(packets.cast::<AqlPacket>(), count as usize) };
    let timer = interceptor.timer;
    rewriter.room = interceptor.size.saturating_sub(packets.len() + 1);
    let mut index = first_index;
    for &packet in packets {
        let author = interceptor.author_of(&packet, &mut index);
        let before = rewriter.out.len();
        catch_panic((), || rewriter.rewrite(timer, packet, author));
        if rewriter.out.len() == before {
            rewriter.out.push(packet);
        }
    }
    if let Some(writer) = writer {
        // SAFETY: it copies that many packets. ROCr 5.7 allows only one such call.
        unsafe { writer(rewriter.out.as_ptr().cast(), rewriter.out.len() as u64) };
    }
    rewriter.out.clear();
    if std::mem::take(&mut rewriter.wakes_collector) {
        timer.collector.wake();
    }
}
