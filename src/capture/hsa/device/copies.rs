//! Asynchronous copies: plain, on a chosen engine, and rectangular.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hsa_sys::{
    HSA_STATUS_SUCCESS, hsa_agent_t, hsa_amd_profiling_async_copy_time_t, hsa_dim3_t,
    hsa_pitched_ptr_t, hsa_signal_t, hsa_status_t,
};
use rustc_hash::FxHashMap;

use super::authors::Author;
use super::in_flight::{Completion, Feeder, PendingWork};
use super::signal::Signal;
use super::transfer::{self, End, Transfer};
use super::work::{self, QueueLocation, TimedWork, WorkKind};
use super::{DeviceTimer, lock};
use crate::capture::catch_panic;
use crate::capture::tables::{Next, Tables, call_next, slot};
use crate::spool::record::{QueueKey, Subject};

/// Unfinished copies on one route. Further ones run untimed, and are counted as lost.
const DEPTH: usize = 4096;
/// Copies have a track for each direction, numbered after those of the queues.
const FIRST_TRACK: u32 = 1000;

/// Whether the program, or a tool above us, has asked for the times of its copies.
static TIMES_ARE_WANTED: AtomicBool = AtomicBool::new(false);

fn timer_of_copies() -> Option<&'static DeviceTimer> {
    DeviceTimer::current().filter(|timer| timer.session.copies.is_admitted())
}

/// Copies of one route mostly finish in turn, so a slow route hides nothing of the others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    ends: [End; 2],
    /// The GPU under which it is shown.
    gpu: u16,
    engine: u32,
    is_rectangular: bool,
}

impl Route {
    /// The agents choose the engine, and need not own the memory: OpenMP names the GPU twice.
    fn between(
        timer: &DeviceTimer,
        places: [(*const c_void, hsa_agent_t); 2],
        engine: u32,
    ) -> Self {
        let all = &timer.session.gpus;
        let named = places.map(|(_, agent)| all.of_agent(agent));
        let ends = places.map(|(address, agent)| match all.of_agent(agent) {
            Some(gpu) => End::of(timer, address.addr() as u64, gpu),
            None => End::Host,
        });
        let owners = ends.map(|end| match end {
            End::Gpu(gpu) => Some(gpu),
            _ => None,
        });
        Self {
            ends,
            gpu: owners
                .into_iter()
                .chain(named)
                .flatten()
                .next()
                .unwrap_or(0),
            engine,
            is_rectangular: false,
        }
    }

    fn rectangular(timer: &DeviceTimer, agent: hsa_agent_t, direction: u32) -> Option<Self> {
        let gpu = timer.session.gpus.of_agent(agent)?;
        let ends = match direction {
            hsa_sys::hsaHostToDevice => [End::Host, End::Gpu(gpu)],
            hsa_sys::hsaDeviceToHost => [End::Gpu(gpu), End::Host],
            _ => [End::SomeGpu; 2],
        };
        Some(Self {
            ends,
            gpu,
            engine: 0,
            is_rectangular: true,
        })
    }

    fn open(self, timer: &'static DeviceTimer) -> (Feeder, Transfer) {
        let direction = transfer::direction(self.ends);
        let key = QueueKey {
            device: self.gpu,
            queue: FIRST_TRACK + direction.index() as u32,
        };
        (timer.session.recorder).give_name(Subject::Queue(key), direction.track_name());
        let place = QueueLocation {
            agent: hsa_agent_t::default(),
            gpu: key.device,
            queue: key.queue,
        };
        let transfer = Transfer::between(timer, self.ends, self.is_rectangular);
        (Feeder::new(timer, place, DEPTH), transfer)
    }
}

#[derive(Default)]
pub(super) struct Copies {
    routes: Mutex<FxHashMap<Route, (Feeder, Transfer)>>,
    /// The times of copies, by the program's signal. The device stamped our signal instead, and
    /// ROCr keeps a copy's stamps where we cannot write.
    times: Mutex<FxHashMap<u64, Range<u64>>>,
}

impl Copies {
    pub(super) fn remember_time(&self, signal: Option<Signal>, ticks: Range<u64>) {
        if let Some(signal) = signal.filter(|_| TIMES_ARE_WANTED.load(Relaxed)) {
            lock(&self.times).insert(signal.handle().handle, ticks);
        }
    }

    pub(super) fn clear(&self) {
        lock(&self.routes).clear();
        *lock(&self.times) = FxHashMap::default();
    }

    fn on_route<T>(
        &self,
        timer: &'static DeviceTimer,
        route: Route,
        body: impl FnOnce(&mut Feeder, Transfer) -> T,
    ) -> T {
        let mut routes = lock(&self.routes);
        let (feeder, transfer) = routes.entry(route).or_insert_with(|| route.open(timer));
        body(feeder, *transfer)
    }
}

/// A copy that is about to be submitted, with the signal that is to time it.
struct TimedCopy {
    route: Route,
    signal: Signal,
    completion: Completion,
}

impl TimedCopy {
    /// `is_of_hip` if it is made inside a call of HIP's.
    fn prepare(
        timer: &'static DeviceTimer,
        route: Route,
        theirs: Signal,
        is_of_hip: bool,
    ) -> Option<Self> {
        // The rows of a rectangle may share a signal, which is then above 1.
        let may_borrow = is_of_hip && timer.times_hip_directly && theirs.value() == 1;
        let (signal, completion) = match may_borrow.then(|| timer.borrowed.borrow(theirs)).flatten()
        {
            Some(borrowed) => (theirs, borrowed),
            None => {
                let own = (timer.copies).on_route(timer, route, |feeder, _| feeder.take_signal());
                let own = own.or_else(|| {
                    timer.session.recorder.spool.count_loss();
                    None
                })?;
                (own, Completion::Own { held: Some(theirs) })
            }
        };
        Some(Self {
            route,
            signal,
            completion,
        })
    }

    /// The runtime has refused the copy.
    fn cancel(self, timer: &'static DeviceTimer) {
        match self.completion {
            Completion::Borrowed { .. } => timer.borrowed.give_back(self.signal),
            Completion::Own { .. } => {
                (timer.copies)
                    .on_route(timer, self.route, |feeder, _| feeder.put_back(self.signal));
            }
        }
    }

    fn send(self, timer: &'static DeviceTimer, bytes: u64, author: Author) {
        timer
            .copies
            .on_route(timer, self.route, |feeder, mut transfer| {
                transfer.bytes = Some(bytes);
                let kind = WorkKind::Copy(Box::new(transfer));
                let entry = PendingWork {
                    signal: self.signal,
                    completion: self.completion,
                    in_order: false,
                    work: TimedWork::new(timer, Some(kind), author)?,
                };
                feeder.send(entry).then(|| timer.collector.wake())
            });
    }
}

/// Makes the call `submit`, with a signal of ours in place of `theirs` if that is needed to time it.
fn trace(
    theirs: hsa_signal_t,
    bytes: u64,
    route: impl FnOnce(&DeviceTimer) -> Option<Route>,
    submit: impl FnOnce(hsa_signal_t) -> hsa_status_t,
) -> hsa_status_t {
    let prepare = || {
        // The runtime accepts a copy of nothing, and never signals it.
        let timer = timer_of_copies().filter(|_| bytes > 0)?;
        if TIMES_ARE_WANTED.load(Relaxed) {
            lock(&timer.copies.times).remove(&theirs.handle);
        }
        // It takes its place in a replay only once it is submitted.
        let author = Author::this_thread(0);
        if !author.is_traced(timer.session) {
            return None;
        }
        // SAFETY: the program is submitting a copy with it.
        let theirs = unsafe { Signal::of_program(theirs) }?;
        let copy = TimedCopy::prepare(timer, route(timer)?, theirs, author.launch.is_some())?;
        let (own_id, slice) = (author.launch.is_none().then(|| work::submit_copy(timer))).unzip();
        Some((timer, copy, author.launch.or(own_id), slice))
    };
    let Some((timer, copy, launch, _slice)) = catch_panic(None, prepare) else {
        return submit(theirs);
    };
    // No lock is held, as the call waits when the engine's ring is full.
    let status = submit(copy.signal.handle());
    catch_panic((), || match status {
        HSA_STATUS_SUCCESS => copy.send(
            timer,
            bytes,
            Author {
                launch,
                ..Author::this_thread(1)
            },
        ),
        _ => copy.cancel(timer),
    });
    status
}

static NEXT_PLAIN: Next<hsa_sys::hsa_amd_memory_async_copy_fn> = Next::new();
static NEXT_ON_ENGINE: Next<hsa_sys::hsa_amd_memory_async_copy_on_engine_fn> = Next::new();
static NEXT_RECTANGLE: Next<hsa_sys::hsa_amd_memory_async_copy_rect_fn> = Next::new();
static NEXT_STAMP: Next<hsa_sys::hsa_amd_profiling_async_copy_enable_fn> = Next::new();
static NEXT_TIME: Next<hsa_sys::hsa_amd_profiling_get_async_copy_time_fn> = Next::new();

pub(super) fn start() {
    // SAFETY: it takes no pointers.
    timer_of_copies().map(|timer| unsafe { (timer.runtime.stamp_copies)(true) });
}

pub(super) fn hook(tables: Tables) {
    let amd = tables.amd;
    TIMES_ARE_WANTED.store(false, Relaxed);
    slot!(amd, hsa_amd_memory_async_copy_fn).hook(plain, &NEXT_PLAIN);
    slot!(amd, hsa_amd_memory_async_copy_on_engine_fn).hook(on_engine, &NEXT_ON_ENGINE);
    slot!(amd, hsa_amd_memory_async_copy_rect_fn).hook(rectangle, &NEXT_RECTANGLE);
    slot!(amd, hsa_amd_profiling_async_copy_enable_fn).hook(keep_stamping, &NEXT_STAMP);
    slot!(amd, hsa_amd_profiling_get_async_copy_time_fn).hook(time, &NEXT_TIME);
}

unsafe extern "C" fn plain(
    to: *mut c_void,
    to_agent: hsa_agent_t,
    from: *const c_void,
    from_agent: hsa_agent_t,
    bytes: usize,
    count: u32,
    after: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    let route = |timer: &DeviceTimer| {
        Some(Route::between(
            timer,
            [(from, from_agent), (to, to_agent)],
            0,
        ))
    };
    trace(signal, bytes as u64, route, |signal| {
        call_next!(NEXT_PLAIN(
            to, to_agent, from, from_agent, bytes, count, after, signal
        ))
    })
}

unsafe extern "C" fn on_engine(
    to: *mut c_void,
    to_agent: hsa_agent_t,
    from: *const c_void,
    from_agent: hsa_agent_t,
    bytes: usize,
    count: u32,
    after: *const hsa_signal_t,
    signal: hsa_signal_t,
    engine: hsa_sys::hsa_amd_sdma_engine_id_t,
    force: bool,
) -> hsa_status_t {
    // An engine is one bit, and the runtime refuses anything else.
    let route = |timer: &DeviceTimer| {
        engine
            .is_power_of_two()
            .then(|| Route::between(timer, [(from, from_agent), (to, to_agent)], engine))
    };
    trace(signal, bytes as u64, route, |signal| {
        call_next!(NEXT_ON_ENGINE(
            to, to_agent, from, from_agent, bytes, count, after, signal, engine, force
        ))
    })
}

unsafe extern "C" fn rectangle(
    to: *const hsa_pitched_ptr_t,
    to_offset: *const hsa_dim3_t,
    from: *const hsa_pitched_ptr_t,
    from_offset: *const hsa_dim3_t,
    range: *const hsa_dim3_t,
    agent: hsa_agent_t,
    way: hsa_sys::hsa_amd_copy_direction_t,
    count: u32,
    after: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: it is null, or the program's.
    let bytes = unsafe { range.as_ref() }.map_or(0, volume);
    let route = |timer: &DeviceTimer| Route::rectangular(timer, agent, way);
    trace(signal, bytes, route, |signal| {
        call_next!(NEXT_RECTANGLE(
            to,
            to_offset,
            from,
            from_offset,
            range,
            agent,
            way,
            count,
            after,
            signal
        ))
    })
}

fn volume(range: &hsa_dim3_t) -> u64 {
    (u64::from(range.x) * u64::from(range.y)).saturating_mul(range.z.into())
}

/// The program cannot switch off the stamps that we need.
unsafe extern "C" fn keep_stamping(enable: bool) -> hsa_status_t {
    TIMES_ARE_WANTED.store(enable, Relaxed);
    call_next!(NEXT_STAMP(enable || timer_of_copies().is_some()))
}

unsafe extern "C" fn time(
    signal: hsa_signal_t,
    out: *mut hsa_amd_profiling_async_copy_time_t,
) -> hsa_status_t {
    let known = DeviceTimer::current()
        .and_then(|timer| lock(&timer.copies.times).get(&signal.handle).cloned());
    // SAFETY: it is null, or where the program wants the times.
    let Some((Range { start, end }, out)) = known.zip(unsafe { out.as_mut() }) else {
        return call_next!(NEXT_TIME(signal, out));
    };
    *out = hsa_amd_profiling_async_copy_time_t { start, end };
    HSA_STATUS_SUCCESS
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rectangle_may_exceed_four_gibibytes() {
        let x = 1 << 16;
        let y = 1 << 16;
        let z = 3;
        assert_eq!(super::volume(&hsa_sys::hsa_dim3_t { x, y, z }), 3 << 32);
    }
}
