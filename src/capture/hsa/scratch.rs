//! The memory that the runtime gives a queue for the registers that its kernels spill.
//!
//! Each event is a start and an end on one thread, mostly the runtime's own. A free or a reclaim
//! may come inside an allocation, and only an allocation's end tells a size.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use hsa_sys::{self as sys, HSA_STATUS_SUCCESS, hsa_amd_tool_event_t, hsa_queue_t, hsa_status_t};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lock;
use crate::capture::global::Global;
use crate::capture::tables::{Next, Tables, slot};
use crate::capture::{Session, catch_panic};
use crate::event::{Unit, argument, category, name};
use crate::spool::Urgency;
use crate::spool::record::{Arg, CounterKey, SliceKey};
use crate::tracer::{Category, OpenSlice, Source};

/// Far more than a driver gives a process.
const MAX_QUEUES: usize = 1 << 14;

type EventHandler = unsafe extern "C" fn(hsa_amd_tool_event_t) -> hsa_status_t;
type ScratchFlags = sys::hsa_amd_event_scratch_alloc_flag_t;

const ALLOCATE: usize = 0;
const FREE: usize = 1;
const RECLAIM: usize = 2;
const NAMES: [&str; 3] = ["allocate scratch", "free scratch", "reclaim scratch"];

/// The handlers of a tool before us.
static STARTS: [Next<EventHandler>; 3] = [const { Next::new() }; 3];
static ENDS: [Next<EventHandler>; 3] = [const { Next::new() }; 3];
static QUEUE_INFO: Next<sys::hsa_amd_queue_get_info_fn> = Next::new();
static QUEUE_DESTROY: Next<sys::hsa_queue_destroy_fn> = Next::new();

thread_local! {
    static OPEN: [Cell<Option<SliceKey>>; 3] = const { [const { Cell::new(None) }; 3] };
}

#[derive(Clone, Copy)]
struct ScratchQueue {
    id: u64,
    gpu: Option<u16>,
    /// Its main scratch, and the second one that newer GPUs have for small dispatches.
    sizes: [u64; 2],
}

/// By address.
type ScratchQueues = FxHashMap<usize, ScratchQueue>;

static SCRATCH: Global<Scratch> = Global::new();

struct Scratch {
    session: &'static Session,
    category: Category,
    queues: Mutex<ScratchQueues>,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    SCRATCH.install(Scratch {
        session,
        category: session.recorder.category(category::SCRATCH_MEMORY),
        queues: Mutex::default(),
    })
}

impl Source for Scratch {
    fn start(&self) {
        if self.category.is_admitted() {
            install(self.session.tables());
        }
    }

    fn open_window(&self) {
        let queues = lock(&self.queues);
        let mut shown = SmallVec::<[_; 8]>::new();
        for queue in queues.values() {
            if !shown.contains(&queue.gpu) {
                shown.push(queue.gpu);
                self.show_total(&queues, queue.gpu);
            }
        }
    }

    /// The runtime frees all that is left.
    fn stop(&self) {
        if !self.session.is_open() {
            return;
        }
        let mut queues = lock(&self.queues);
        for queue in std::mem::take(&mut *queues).into_values() {
            self.show_total(&queues, queue.gpu);
        }
    }
}

impl Scratch {
    fn show_total(&self, queues: &ScratchQueues, device: Option<u16>) {
        let of_device = queues.values().filter(|queue| queue.gpu == device);
        let total: f64 = of_device
            .flat_map(|queue| queue.sizes)
            .map(|size| size as f64)
            .sum();
        let unit = Unit::Bytes;
        let counter =
            (self.category).counter_with(name::SCRATCH_MEMORY, CounterKey { device, unit });
        // An empty sum is a negative zero.
        counter.set_without_waiting(total.abs());
    }

    fn learn(&self, address: usize, id: u64, gpu: Option<u16>) {
        let mut queues = lock(&self.queues);
        if queues.len() < MAX_QUEUES && queues.get(&address).is_none_or(|known| known.id != id) {
            let sizes = [0; 2];
            queues.insert(address, ScratchQueue { id, gpu, sizes });
        }
    }

    fn forget(&self, address: usize, id: u64) {
        let mut queues = lock(&self.queues);
        // By now another queue may have the address.
        if let Some(&queue) = queues.get(&address).filter(|queue| queue.id == id) {
            queues.remove(&address);
            self.show_total(&queues, queue.gpu);
        }
    }

    /// Sets a queue's scratch, and gives the size that it had.
    fn resize(&self, address: usize, flags: ScratchFlags, size: u64) -> Option<u64> {
        let mut queues = lock(&self.queues);
        let queue = queues.get_mut(&address)?;
        let is_second = flags & sys::HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_ALT != 0;
        let before = std::mem::replace(&mut queue.sizes[usize::from(is_second)], size);
        let gpu = queue.gpu;
        self.show_total(&queues, gpu);
        Some(before)
    }

    fn begin(&self, operation: usize, address: usize) {
        self.close(operation, &[Arg::new(argument::UNFINISHED, true)]);
        let queue = lock(&self.queues).get(&address).copied();
        let agent = queue.and_then(|queue| Some(format!("GPU {}", queue.gpu?)));
        let mut args = SmallVec::<[Arg<'_>; 2]>::new();
        args.extend(agent.as_deref().map(|name| Arg::new(argument::AGENT, name)));
        args.extend(queue.map(|queue| Arg::new("queue_id", queue.id)));
        let slice = self.category.slice(NAMES[operation]).args(&args);
        let key = slice.urgency(Urgency::CannotWait).begin().into_key();
        OPEN.with(|open| open[operation].set(key));
    }

    /// `allocated` is `None` for a free and a reclaim.
    fn end(&self, operation: usize, address: usize, flags: ScratchFlags, allocated: Option<u64>) {
        let before = self.resize(address, flags, allocated.unwrap_or(0));
        let mut args = SmallVec::<[Arg<'_>; 2]>::new();
        args.extend(
            allocated
                .or(before)
                .map(|size| Arg::new(argument::SIZE, size)),
        );
        args.push(match flags {
            sys::HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_NONE => Arg::new("flags", "none"),
            sys::HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_USE_ONCE => Arg::new("flags", "use_once"),
            sys::HSA_AMD_EVENT_SCRATCH_ALLOC_FLAG_ALT => Arg::new("flags", "alt"),
            _ => Arg::new("flags", flags),
        });
        self.close(operation, &args);
    }

    fn close(&self, operation: usize, args: &[Arg<'_>]) {
        let key = OPEN.with(|open| open[operation].take());
        self.category.end(OpenSlice::from_key(key), args);
    }
}

fn install(tables: Tables) {
    let tools = tables.tools;
    let slots = [
        slot!(tools, hsa_amd_tool_scratch_event_alloc_start_fn),
        slot!(tools, hsa_amd_tool_scratch_event_free_start_fn),
        slot!(tools, hsa_amd_tool_scratch_event_async_reclaim_start_fn),
        slot!(tools, hsa_amd_tool_scratch_event_alloc_end_fn),
        slot!(tools, hsa_amd_tool_scratch_event_free_end_fn),
        slot!(tools, hsa_amd_tool_scratch_event_async_reclaim_end_fn),
    ];
    let hooks: [EventHandler; 6] = [
        started::<ALLOCATE>,
        started::<FREE>,
        started::<RECLAIM>,
        ended::<ALLOCATE>,
        ended::<FREE>,
        ended::<RECLAIM>,
    ];
    QUEUE_INFO.set(slot!(tables.amd, hsa_amd_queue_get_info_fn).get());
    for ((slot, hook), next) in slots.iter().zip(hooks).zip(STARTS.iter().chain(&ENDS)) {
        slot.hook(hook, next);
    }
    slot!(tables.core, hsa_queue_destroy_fn).hook(destroy_queue, &QUEUE_DESTROY);
}

fn with_scratch(body: impl FnOnce(&Scratch)) {
    // In a forked child, the lock may be held by a thread that is gone.
    let scratch = SCRATCH.get().filter(|scratch| scratch.session.is_open());
    catch_panic(None, || scratch.map(body));
}

/// Only an allocation proves that its queue is whole. A free may come from its destructor.
///
/// # Safety
/// `queue` must be null or a live queue.
unsafe fn learn_queue(scratch: &Scratch, queue: *const hsa_queue_t) {
    // SAFETY: the caller vouches for it.
    let Some(id) = unsafe { queue.as_ref() }.map(|queue| queue.id) else {
        return;
    };
    let mut agent = sys::hsa_agent_t { handle: 0 };
    if let Some(info) = QUEUE_INFO.get() {
        let attribute = sys::HSA_AMD_QUEUE_INFO_AGENT;
        // SAFETY: this attribute is an agent.
        unsafe { info(queue.cast_mut(), attribute, (&raw mut agent).cast()) };
    }
    scratch.learn(queue.addr(), id, scratch.session.gpus.of_agent(agent));
}

unsafe extern "C" fn started<const OPERATION: usize>(event: hsa_amd_tool_event_t) -> hsa_status_t {
    // SAFETY: every scratch event begins as a free's does, and lives for this call.
    let queue = unsafe { (*event.scratch_free_start).queue };
    with_scratch(|scratch| {
        if OPERATION == ALLOCATE {
            // SAFETY: the queue is waiting for this scratch.
            unsafe { learn_queue(scratch, queue) };
        }
        scratch.begin(OPERATION, queue.addr());
    });
    // SAFETY: it is the event that the handler was registered for.
    (STARTS[OPERATION].get()).map_or(HSA_STATUS_SUCCESS, |next| unsafe { next(event) })
}

unsafe extern "C" fn ended<const OPERATION: usize>(event: hsa_amd_tool_event_t) -> hsa_status_t {
    // SAFETY: every scratch event begins as a free's does, and an allocation's end has a size.
    let (common, allocated) = unsafe {
        let size = (OPERATION == ALLOCATE).then(|| (*event.scratch_alloc_end).size as u64);
        (*event.scratch_free_end, size)
    };
    with_scratch(|scratch| {
        scratch.end(OPERATION, common.queue.addr(), common.flags, allocated);
    });
    // SAFETY: it is the event that the handler was registered for.
    (ENDS[OPERATION].get()).map_or(HSA_STATUS_SUCCESS, |next| unsafe { next(event) })
}

/// A queue's scratch goes with it, and not every runtime says so.
unsafe extern "C" fn destroy_queue(queue: *mut hsa_queue_t) -> hsa_status_t {
    let mut known = None;
    with_scratch(|scratch| known = lock(&scratch.queues).get(&queue.addr()).copied());
    // SAFETY: this stands in for that function.
    let status = (QUEUE_DESTROY.get()).map_or(sys::HSA_STATUS_ERROR, |next| unsafe { next(queue) });
    if let (Some(known), HSA_STATUS_SUCCESS) = (known, status) {
        with_scratch(|scratch| scratch.forget(queue.addr(), known.id));
    }
    status
}
