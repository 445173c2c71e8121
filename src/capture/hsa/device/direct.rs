//! Times the packets of HIP's queues where they lie, with no proxy queue.
//!
//! The device may read any valid packet below the queue's write index. So the program gets an
//! index of ours to reserve packets with. When it rings the doorbell, we put our signals into its
//! packets, and only then move the real index.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

use hsa_sys::hsa_queue_t;

use super::authors::Authors;
use super::in_flight::{Completion, Feeder, PendingWork, WorkRing};
use super::packet::{AqlPacket, PacketSlot};
use super::signal::Signal;
use super::work::{QueueLocation, WorkReader};
use super::{DeviceTimer, lock};
use crate::capture::options::environment;
use crate::capture::{catch_panic, hip};
use crate::sys::library::{file_name, path_of_library_at};

/// With this, HIP takes its index from HSA but writes the doorbell itself. Nothing would then
/// tell us to move the real index.
pub(in crate::capture::hsa) const DIRECT_DOORBELL: &str = "DEBUG_CLR_DIRECT_DOORBELL";
/// With these a queue's packets are in the device's memory, where each read would cross the bus.
const RING_ON_DEVICE: [&str; 2] = ["DEBUG_CLR_AQL_DEV_QUEUE", "HSA_ALLOCATE_QUEUE_DEV_MEM"];

pub(in crate::capture::hsa) fn is_switched_on(variable: &str) -> bool {
    environment(variable).is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

/// Whether HIP is known to reach its queues only through the functions that we hook.
pub(super) fn suits_this_process() -> bool {
    let mut settings = RING_ON_DEVICE.into_iter().chain([DIRECT_DOORBELL]);
    hip::is_traceable() && !settings.any(is_switched_on)
}

/// A queue is HIP's if the function that is to hear of its errors is.
pub(super) fn is_of_hip(error_callback: *const c_void) -> bool {
    path_of_library_at(error_callback.addr())
        .is_some_and(|path| file_name(path.to_bytes()).starts_with(hip::LIBRARY.as_bytes()))
}

pub(super) struct DirectQueue {
    timer: &'static DeviceTimer,
    pub(super) ring: Arc<WorkRing>,
    /// The write index that the program sees. It changes only under the lock.
    reserved: AtomicU64,
    publisher: Mutex<Publisher>,
}

struct Publisher {
    /// The real write index.
    published: u64,
    /// The slots of the packets below this index were free when we last looked.
    free_below: u64,
    authors: Authors,
    reader: WorkReader,
    feeder: Feeder,
}

impl DirectQueue {
    pub(super) fn new(
        timer: &'static DeviceTimer,
        place: QueueLocation,
        queue: &hsa_queue_t,
    ) -> Self {
        // SAFETY: the queue is live.
        let index = unsafe { (timer.runtime.queue_write_index)(queue) };
        let feeder = Feeder::new(timer, place, queue.size as usize);
        Self {
            timer,
            ring: Arc::clone(&feeder.ring),
            reserved: index.into(),
            publisher: Mutex::new(Publisher {
                published: index,
                free_below: index,
                authors: Authors::default(),
                reader: WorkReader::default(),
                feeder,
            }),
        }
    }

    #[inline]
    pub(super) fn write_index(&self) -> u64 {
        self.reserved.load(Acquire)
    }

    /// Moves the program's write index to what `new` makes of it, and returns what it was.
    #[inline]
    pub(super) fn move_write_index(&self, new: impl FnOnce(u64) -> u64) -> u64 {
        let mut publisher = lock(&self.publisher);
        let old = self.write_index();
        let new = new(old);
        self.reserved.store(new, Release);
        publisher.authors.note(old, new.saturating_sub(old));
        old
    }

    /// Hands the device the packets that have been written. `ring` rings the real doorbell.
    ///
    /// The program's own value is no guide: HIP 7.2 passes the first index of a batch.
    #[inline]
    pub(super) fn publish(&self, queue: &hsa_queue_t, ring: impl FnOnce(i64)) {
        let runtime = &self.timer.runtime;
        let publisher = &mut *lock(&self.publisher);
        let reserved = self.write_index();
        // A slot whose last packet is not yet consumed still shows a valid header.
        if reserved > publisher.free_below {
            // SAFETY: the queue is live.
            publisher.free_below =
                unsafe { (runtime.queue_read_index)(queue) } + u64::from(queue.size);
        }
        let first = publisher.published;
        for index in first..reserved.min(publisher.free_below) {
            let slot = PacketSlot::of(queue, index);
            // Its writer will ring for it, and for those behind it.
            let Some(packet) = slot.written() else { break };
            catch_panic((), || publisher.time(self.timer, index, packet, slot));
            publisher.published = index + 1;
        }
        if publisher.published != first {
            // SAFETY: the queue is live.
            unsafe { (runtime.queue_store_write_index)(queue, publisher.published) };
            ring(publisher.published as i64 - 1);
        }
    }
}

impl Publisher {
    #[inline]
    fn time(
        &mut self,
        timer: &'static DeviceTimer,
        index: u64,
        packet: AqlPacket,
        slot: PacketSlot<'_>,
    ) {
        let author = self.authors.take(index);
        let Some(work) = self.reader.work_of(timer, &packet, author) else {
            return;
        };
        let timed = if packet.completion().handle == 0 {
            (self.feeder.take_signal()).map(|signal| (signal, Completion::Own { held: None }))
        } else {
            // SAFETY: the program has just submitted the packet.
            let theirs = unsafe { Signal::of_program(packet.completion()) };
            theirs.and_then(|signal| Some((signal, timer.borrowed.borrow(signal)?)))
        };
        let Some((signal, completion)) = timed else {
            return timer.session.recorder.spool.count_loss();
        };
        slot.set_completion(signal.handle());
        // The threads that wait record the work, so the collector may sleep on.
        let _wakes_collector = self.feeder.send(PendingWork {
            signal,
            completion,
            in_order: packet.is_in_order(),
            work,
        });
    }
}
