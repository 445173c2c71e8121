//! The functions through which a program submits packets: a queue's indices, and its doorbell.

use hsa_sys::{self as sys, hsa_queue_t, hsa_signal_t, hsa_signal_value_t};

use super::DeviceTimer;
use super::direct::DirectQueue;
use super::queues::TimedQueue;
use super::signal::queue_of_doorbell;
use super::waits::before_reuse;
use crate::capture::tables::{Next, Tables, slot};

macro_rules! nexts {
    ($($name:ident: [$function:ident; $orders:literal],)*) => {
        $(static $name: [Next<sys::$function>; $orders] = [const { Next::new() }; $orders];)*
    };
}

nexts! {
    NEXT_ADD: [hsa_queue_add_write_index_relaxed_fn; 4],
    NEXT_EXCHANGE: [hsa_queue_cas_write_index_relaxed_fn; 4],
    NEXT_STORE: [hsa_queue_store_write_index_relaxed_fn; 2],
    NEXT_LOAD: [hsa_queue_load_write_index_relaxed_fn; 2],
    NEXT_READ: [hsa_queue_load_read_index_relaxed_fn; 2],
    NEXT_SIGNAL: [hsa_signal_store_relaxed_fn; 4],
}

pub(super) fn hook(tables: Tables) {
    macro_rules! hook_each_order {
        ($hook:ident, $next:ident: $($order:literal $field:ident),*) => {
            $(slot!(tables.core, $field).hook($hook::<$order>, &$next[$order]);)*
        };
    }
    hook_each_order!(add, NEXT_ADD:
        0 hsa_queue_add_write_index_relaxed_fn, 1 hsa_queue_add_write_index_screlease_fn,
        2 hsa_queue_add_write_index_scacquire_fn, 3 hsa_queue_add_write_index_scacq_screl_fn);
    hook_each_order!(exchange, NEXT_EXCHANGE:
        0 hsa_queue_cas_write_index_relaxed_fn, 1 hsa_queue_cas_write_index_screlease_fn,
        2 hsa_queue_cas_write_index_scacquire_fn, 3 hsa_queue_cas_write_index_scacq_screl_fn);
    hook_each_order!(store, NEXT_STORE:
        0 hsa_queue_store_write_index_relaxed_fn, 1 hsa_queue_store_write_index_screlease_fn);
    hook_each_order!(load, NEXT_LOAD:
        0 hsa_queue_load_write_index_relaxed_fn, 1 hsa_queue_load_write_index_scacquire_fn);
    hook_each_order!(read_index, NEXT_READ:
        0 hsa_queue_load_read_index_relaxed_fn, 1 hsa_queue_load_read_index_scacquire_fn);
    hook_each_order!(store_signal, NEXT_SIGNAL:
        0 hsa_signal_store_relaxed_fn, 1 hsa_signal_store_screlease_fn,
        2 hsa_signal_silent_store_relaxed_fn, 3 hsa_signal_silent_store_screlease_fn);
}

/// # Safety
/// The pointer must be null, or a queue that lives as long as the result.
#[inline]
unsafe fn timed<'q>(queue: *const hsa_queue_t) -> Option<&'q TimedQueue> {
    // SAFETY: the caller vouches for it.
    DeviceTimer::current()?
        .queues
        .find(unsafe { queue.as_ref() }?)
}

/// # Safety
/// As for [`timed`].
#[inline]
unsafe fn direct<'q>(queue: *const hsa_queue_t) -> Option<&'q DirectQueue> {
    // SAFETY: the caller vouches for it.
    match unsafe { timed(queue) }? {
        TimedQueue::Direct(direct) => Some(direct),
        TimedQueue::Intercepted(_) => None,
    }
}

/// This is the last moment at which we surely are on the launching thread.
unsafe extern "C" fn add<const ORDER: usize>(queue: *const hsa_queue_t, count: u64) -> u64 {
    // SAFETY: this stands in for that function.
    let next = || (NEXT_ADD[ORDER].get()).map_or(0, |next| unsafe { next(queue, count) });
    // SAFETY: the program is using the queue.
    match unsafe { timed(queue) } {
        Some(TimedQueue::Direct(direct)) => direct.move_write_index(|old| old.wrapping_add(count)),
        Some(TimedQueue::Intercepted(interceptor)) => interceptor.reserve(count, next),
        None => {
            // SAFETY: as above.
            if let (Some(timer), Some(queue)) = (DeviceTimer::current(), unsafe { queue.as_ref() })
            {
                timer.queues.warn_of_foreign_queue(queue);
            }
            next()
        }
    }
}

unsafe extern "C" fn exchange<const ORDER: usize>(
    queue: *const hsa_queue_t,
    expected: u64,
    new: u64,
) -> u64 {
    // SAFETY: the program is using the queue.
    match unsafe { direct(queue) } {
        Some(direct) => direct.move_write_index(|old| if old == expected { new } else { old }),
        None => {
            // SAFETY: this stands in for that function.
            (NEXT_EXCHANGE[ORDER].get()).map_or(0, |next| unsafe { next(queue, expected, new) })
        }
    }
}

unsafe extern "C" fn store<const ORDER: usize>(queue: *const hsa_queue_t, new: u64) {
    // SAFETY: the program is using the queue.
    if let Some(direct) = unsafe { direct(queue) } {
        direct.move_write_index(|_| new);
    } else if let Some(next) = NEXT_STORE[ORDER].get() {
        // SAFETY: this stands in for that function.
        unsafe { next(queue, new) };
    }
}

unsafe extern "C" fn load<const ORDER: usize>(queue: *const hsa_queue_t) -> u64 {
    // SAFETY: the program is using the queue.
    match unsafe { direct(queue) } {
        Some(direct) => direct.write_index(),
        // SAFETY: this stands in for that function.
        None => (NEXT_LOAD[ORDER].get()).map_or(0, |next| unsafe { next(queue) }),
    }
}

unsafe extern "C" fn read_index<const ORDER: usize>(queue: *const hsa_queue_t) -> u64 {
    // SAFETY: this stands in for that function.
    let read = (NEXT_READ[ORDER].get()).map_or(0, |next| unsafe { next(queue) });
    // SAFETY: the runtime has just used the queue.
    match unsafe { timed(queue).zip(queue.as_ref()) } {
        Some((TimedQueue::Intercepted(interceptor), queue)) => interceptor.read_index(queue, read),
        _ => read,
    }
}

unsafe extern "C" fn store_signal<const ORDER: usize>(
    signal: hsa_signal_t,
    value: hsa_signal_value_t,
) {
    let next = |value| {
        if let Some(next) = NEXT_SIGNAL[ORDER].get() {
            // SAFETY: this stands in for that function.
            unsafe { next(signal, value) };
        }
    };
    // SAFETY: the program is using the signal, and a doorbell lives as long as its queue.
    let rung = unsafe { queue_of_doorbell(signal).and_then(|queue| Some((direct(queue)?, queue))) };
    match rung {
        Some((direct, queue)) => direct.publish(queue, next),
        None => {
            before_reuse(signal);
            next(value);
        }
    }
}
