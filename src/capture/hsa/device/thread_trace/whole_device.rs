//! A capture of all that a GPU does, controlled through a queue of our own.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

use hsa_sys::{hsa_agent_t, hsa_queue_t};

use super::super::packet::AqlPacket;
use super::super::runtime::Runtime;
use super::super::signal::Signal;

const QUEUE_PACKETS: u32 = 64;
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct WholeDevice {
    runtime: &'static Runtime,
    queue: &'static hsa_queue_t,
    done: Signal,
    /// A packet was not completed in time, and may still be there.
    is_stuck: bool,
    /// The files of the capture in progress.
    pub(super) pattern: Option<Arc<str>>,
}

// SAFETY: HSA's queues may be used from any thread.
unsafe impl Send for WholeDevice {}

impl WholeDevice {
    pub(super) fn new(runtime: &'static Runtime, agent: hsa_agent_t) -> Result<Self, String> {
        let done = Signal::create(runtime).ok_or("ROCr cannot create a signal")?;
        let null = std::ptr::null_mut();
        let mut queue = std::ptr::null_mut();
        let kind = hsa_sys::HSA_QUEUE_TYPE_MULTI;
        let unknown = u32::MAX;
        // SAFETY: the pointer is to room for the result, which is a live queue after a success.
        let queue = unsafe {
            let create = runtime.queue_create;
            let status = create(
                agent,
                QUEUE_PACKETS,
                kind,
                None,
                null,
                unknown,
                unknown,
                &mut queue,
            );
            queue
                .as_ref()
                .filter(|_| status == hsa_sys::HSA_STATUS_SUCCESS)
        };
        let Some(queue) = queue else {
            // SAFETY: it is ours, and nothing has seen it.
            unsafe { done.destroy(runtime) };
            return Err("ROCr cannot create a queue".into());
        };
        Ok(Self {
            runtime,
            queue,
            done,
            is_stuck: false,
            pattern: None,
        })
    }

    /// Runs the packets one by one, so the ring cannot fill. False if the device does not answer.
    pub(super) fn run(&mut self, packets: impl IntoIterator<Item = AqlPacket>) -> bool {
        for packet in packets {
            if self.is_stuck {
                break;
            }
            self.done.reset();
            self.submit(packet.completing(self.done.handle()));
            let deadline = Instant::now() + PATIENCE;
            while !self.done.is_done() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_micros(20));
            }
            self.is_stuck = !self.done.is_done();
        }
        !self.is_stuck
    }

    fn submit(&self, packet: AqlPacket) {
        let queue = self.queue;
        let words = packet.words();
        // SAFETY: the queue is ours alone, and its ring is empty and has `size` slots.
        unsafe {
            let index = (self.runtime.queue_reserve)(queue, 1);
            let ring = queue.base_address.cast::<[AtomicU64; 8]>();
            let slot = &*ring.add((index % u64::from(queue.size)) as usize);
            // The device starts on a packet once its header is valid, so the first word is written
            // last.
            for (place, word) in slot.iter().zip(words).rev() {
                place.store(word, Release);
            }
            (self.runtime.signal_store)(queue.doorbell_signal, index as i64);
        }
    }
}

impl Drop for WholeDevice {
    fn drop(&mut self) {
        // SAFETY: both are ours, and with the queue gone nothing names the signal.
        unsafe {
            (self.runtime.queue_destroy)(std::ptr::from_ref(self.queue).cast_mut());
            self.done.destroy(self.runtime);
        }
    }
}
