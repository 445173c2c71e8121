//! Events: what the device's interrupts wake.

use crate::Errno;
use crate::address::Address;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The driver's limit. Id 0 is never issued.
const MAX_EVENTS: usize = 4096;

// `struct kfd_event_data`, which starts with the age that the waiter saw last.
const WAITER_BYTES: u64 = 48;
const WAITER_EVENT_ID: u64 = 40;

#[derive(Clone, Copy)]
struct Event {
    used: bool,
    signalled: bool,
    auto_reset: bool,
    age: u64,
}

const UNUSED: Event = Event {
    used: false,
    signalled: false,
    auto_reset: false,
    age: 0,
};

static EVENTS: Mutex<[Event; MAX_EVENTS]> = Mutex::new([UNUSED; MAX_EVENTS]);
static RAISED: Condvar = Condvar::new();

fn events() -> MutexGuard<'static, [Event; MAX_EVENTS]> {
    EVENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn change(id: u32, change: impl FnOnce(&mut Event)) {
    if let Some(event) = events().get_mut(id as usize) {
        change(event);
    }
}

pub(crate) fn create(auto_reset: bool) -> Result<u32, Errno> {
    let mut events = events();
    let id = (1..MAX_EVENTS)
        .find(|&id| !events[id].used)
        .ok_or(libc::ENOMEM)?;
    events[id] = Event {
        used: true,
        signalled: false,
        auto_reset,
        age: 1,
    };
    Ok(id as u32)
}

pub(crate) fn destroy(id: u32) {
    change(id, |event| event.used = false);
}

pub(crate) fn reset(id: u32) {
    change(id, |event| event.signalled = false);
}

pub(crate) fn raise(id: u32) {
    change(id, |event| {
        event.signalled = true;
        event.age += 1;
    });
    RAISED.notify_all();
}

/// Waits for any event in an array of `kfd_event_data`. False if the time ran out.
pub(crate) fn wait(waiters: Address, count: u32, timeout: Duration) -> bool {
    let deadline = Instant::now() + timeout;
    let mut events = events();
    loop {
        let mut fired = false;
        for waiter in (0..u64::from(count)).map(|index| waiters.at(index * WAITER_BYTES)) {
            let id: u32 = waiter.at(WAITER_EVENT_ID).read();
            fired |= take(&mut events[id as usize % MAX_EVENTS], waiter);
        }
        let left = deadline.saturating_duration_since(Instant::now());
        if fired || left.is_zero() {
            return fired;
        }
        (events, _) = RAISED
            .wait_timeout(events, left)
            .unwrap_or_else(PoisonError::into_inner);
    }
}

/// Whether the event has fired for this waiter. One that passes an age of 0 does not track ages.
fn take(event: &mut Event, waiter: Address) -> bool {
    let seen_age: u64 = waiter.read();
    if !event.signalled && (seen_age == 0 || seen_age == event.age) {
        return false;
    }
    if seen_age != 0 {
        waiter.write(event.age);
    }
    event.signalled &= !event.auto_reset;
    true
}
