//! What happens to each packet on its way from the program's queue to the device's.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use hsa_sys::hsa_queue_t;

use super::authors::{Author, Authors};
use super::in_flight::{Completion, Feeder, PendingWork, WorkRing};
use super::packet::{AqlPacket, PacketKind, PacketSlot};
use super::signal::Signal;
use super::thread_trace::CapturedKernel;
use super::work::{QueueLocation, TimedWork, WorkKind, WorkReader};
use super::{DeviceTimer, lock};
use crate::capture::catch_panic;

/// Packets that may wait in the program's ring.
const MAX_BACKLOG: u64 = 64;

/// Our part of one intercepted queue.
pub(super) struct Interceptor {
    timer: &'static DeviceTimer,
    pub(super) ring: Arc<WorkRing>,
    size: usize,
    authors: Mutex<Authors>,
    /// The program's packets, if another tool rewrites them before we get them.
    originals: Option<*const AqlPacket>,
    rewriter: UnsafeCell<Rewriter>,
}

// SAFETY: only the packet handler touches the rewriter, and ROCr calls it under the queue's lock.
unsafe impl Sync for Interceptor {}
// SAFETY: the queue's packets belong to no thread.
unsafe impl Send for Interceptor {}

struct Rewriter {
    feeder: Feeder,
    reader: WorkReader,
    out: Vec<AqlPacket>,
    /// How many packets thread trace may add. ROCr cannot pass on a whole ring at once.
    room: usize,
    wakes_collector: bool,
}

impl Interceptor {
    pub(super) fn new(
        timer: &'static DeviceTimer,
        place: QueueLocation,
        queue: &hsa_queue_t,
        is_shared: bool,
    ) -> Self {
        let size = (queue.size as usize).next_power_of_two();
        let feeder = Feeder::new(timer, place, size);
        Self {
            timer,
            size,
            ring: Arc::clone(&feeder.ring),
            authors: Mutex::default(),
            originals: is_shared.then_some(queue.base_address.cast_const().cast()),
            rewriter: UnsafeCell::new(Rewriter {
                feeder,
                reader: WorkReader::default(),
                out: Vec::new(),
                room: 0,
                wakes_collector: false,
            }),
        }
    }

    /// `add` reserves `count` packets for this thread, and gives the first.
    #[inline]
    pub(super) fn reserve(&self, count: u64, add: impl FnOnce() -> u64) -> u64 {
        let mut authors = lock(&self.authors);
        let first = add();
        authors.note(first, count);
        first
    }

    /// The read index to tell the program. Once packets pile up behind a full device queue, the ring
    /// is made to look full too. ROCr 7.2 passes all of them on at once, and overruns a buffer if
    /// they are many.
    pub(super) fn read_index(&self, queue: &hsa_queue_t, read: u64) -> u64 {
        // SAFETY: the queue is live.
        let written = unsafe { (self.timer.runtime.queue_write_index)(queue) };
        // A program may write many packets before it rings the doorbell, and would hang if the ring
        // looked full meanwhile. HIP rings for each.
        let has_rung = || crate::capture::hip::is_hooked() || !self.ring.is_idle();
        let is_full = written.saturating_sub(read) > MAX_BACKLOG.min(u64::from(queue.size) / 2)
            && has_rung()
            && PacketSlot::of(queue, read).written().is_some();
        read.saturating_sub(if is_full { queue.size.into() } else { 0 })
    }

    /// `None` if another tool has added the packet. `index` is that of the program's next packet,
    /// and moves on if this is it.
    #[inline]
    fn author_of(&self, packet: &AqlPacket, index: &mut u64) -> Option<Author> {
        // SAFETY: the ring has `size` packets, and one stays there until its handlers have returned.
        let original = |ring: *const AqlPacket| unsafe {
            ring.add(*index as usize % self.size).read_volatile()
        };
        if (self.originals.map(original)).is_some_and(|original| !packet.stands_for(&original)) {
            return None;
        }
        *index += 1;
        Some(lock(&self.authors).take(*index - 1))
    }
}

impl Rewriter {
    /// Appends to `out` the packets that the device gets in place of this one.
    #[inline]
    fn rewrite(&mut self, timer: &'static DeviceTimer, packet: AqlPacket, author: Option<Author>) {
        let kind = packet.kind();
        // Another tool's kernels take the GPU's time too. Its barriers are none of the program's business.
        let author =
            author.or_else(|| matches!(kind, PacketKind::Kernel(_)).then_some(Author::UNKNOWN));
        let work = author.and_then(|author| self.reader.work_of(timer, &packet, author));
        let may_overtake = packet.completion().handle != 0
            && !matches!(kind, PacketKind::Unknown)
            && !self.feeder.ring.is_idle();
        match work.or_else(|| may_overtake.then_some(TimedWork::UNTRACED)) {
            Some(work) => self.follow(timer, packet, work),
            None => self.out.push(packet),
        }
    }

    /// Hands the work to the collector, and passes the packet on with our completion signal in it.
    #[inline]
    fn follow(&mut self, timer: &DeviceTimer, packet: AqlPacket, mut work: TimedWork) {
        // SAFETY: the program has just submitted the packet.
        let held = unsafe { Signal::of_program(packet.completion()) };
        let can_replace = held.is_some() || packet.completion().handle == 0;
        let signal = can_replace.then(|| self.feeder.take_signal());
        let Some(signal) = signal.flatten() else {
            if !matches!(work.kind, WorkKind::Untraced) {
                timer.session.recorder.spool.count_loss();
            }
            return self.out.push(packet);
        };
        let packet = packet.completing(signal.handle());
        if let (
            Some(tracer),
            WorkKind::Kernel {
                kernel, capture, ..
            },
        ) = (&timer.thread_trace, &mut work.kind)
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
            completion: Completion::Own { held },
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
