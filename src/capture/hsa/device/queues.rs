//! Gives the program intercepted queues in place of plain ones, and keeps track of them.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16};
use std::sync::{Arc, Mutex};

use hsa_sys::next::{self, hsa_amd_queue_create_desc_t};
use hsa_sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_queue_t, hsa_status_t};

use super::intercept::{Interceptor, handle_packets};
use super::packet::AqlPacket;
use super::work::QueueLocation;
use super::{DeviceTimer, lock};
use crate::capture::catch_panic;
use crate::capture::hip::thread_state::current_launch;
use crate::capture::tables::{Next, Tables, call_next, slot};

/// More queues than a driver gives to one process.
const INDEX_SLOTS: usize = 2048;
const PROBES: usize = 16;
/// Packets that may wait in the program's ring.
const MAX_BACKLOG: u64 = 64;

type ErrorCallback = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

#[derive(Default)]
struct IndexSlot {
    queue: AtomicPtr<hsa_queue_t>,
    interceptor: AtomicPtr<Interceptor>,
}

pub(super) struct InterceptedQueues {
    /// With the address of each one's queue. The lock also guards changes to the index.
    all: Mutex<Vec<(usize, Arc<Interceptor>)>>,
    /// By the queue's id, for threads that must take no lock.
    index: Box<[IndexSlot]>,
    has_warned: AtomicBool,
}

impl Default for InterceptedQueues {
    fn default() -> Self {
        Self {
            all: Mutex::default(),
            index: (0..INDEX_SLOTS).map(|_| IndexSlot::default()).collect(),
            has_warned: false.into(),
        }
    }
}

impl InterceptedQueues {
    #[inline]
    fn probes(&self, queue: &hsa_queue_t) -> impl Iterator<Item = &IndexSlot> {
        let first = queue.id as usize % INDEX_SLOTS;
        (first..first + PROBES).map(|slot| &self.index[slot % INDEX_SLOTS])
    }

    #[inline]
    fn slot_of(&self, queue: &hsa_queue_t) -> Option<&IndexSlot> {
        self.probes(queue)
            .find(|slot| std::ptr::eq(slot.queue.load(Acquire), queue))
    }

    #[inline]
    fn find<'q>(&self, queue: &'q hsa_queue_t) -> Option<&'q Interceptor> {
        // SAFETY: an interceptor lives as long as its queue.
        unsafe { self.slot_of(queue)?.interceptor.load(Relaxed).as_ref() }
    }

    /// Gives the queue the lowest number that is free on its GPU, so that tracks are reused.
    fn add(
        &self,
        timer: &'static DeviceTimer,
        queue: &hsa_queue_t,
        request: &QueueRequest,
        gpu: u16,
    ) -> Arc<Interceptor> {
        let mut all = lock(&self.all);
        let is_taken = |number: &u32| {
            let mut places = all.iter().map(|(_, other)| &other.ring.place);
            places.any(|place| (place.gpu, place.queue) == (gpu, *number))
        };
        let place = QueueLocation {
            agent: request.agent,
            gpu,
            queue: (0..u32::MAX).find(|number| !is_taken(number)).unwrap_or(0),
        };
        let interceptor = Arc::new(Interceptor::new(timer, place, queue, request.is_for_tool));
        let pointer = std::ptr::from_ref(queue).cast_mut();
        all.push((pointer.addr(), Arc::clone(&interceptor)));
        if let Some(slot) = (self.probes(queue)).find(|slot| slot.queue.load(Relaxed).is_null()) {
            slot.interceptor
                .store(Arc::as_ptr(&interceptor).cast_mut(), Relaxed);
            slot.queue.store(pointer, Release);
        }
        interceptor
    }

    /// The pointer is followed only if it is one of our queues.
    fn remove(&self, queue: *mut hsa_queue_t) -> Option<Arc<Interceptor>> {
        let mut all = lock(&self.all);
        let position = all.iter().position(|(known, _)| *known == queue.addr())?;
        // SAFETY: it is one of ours, and not yet destroyed.
        if let Some(slot) = self.slot_of(unsafe { &*queue }) {
            slot.queue.store(std::ptr::null_mut(), Release);
        }
        Some(all.swap_remove(position).1)
    }

    fn contains(&self, queue: *mut hsa_queue_t) -> bool {
        (lock(&self.all).iter()).any(|(known, _)| *known == queue.addr())
    }

    #[cold]
    fn warn_of_foreign_queue(&self, queue: &hsa_queue_t) {
        if queue.features & hsa_sys::HSA_QUEUE_FEATURE_KERNEL_DISPATCH != 0
            && !self.has_warned.swap(true, Relaxed)
        {
            crate::sys::say(
                "the program uses a queue that cannot be intercepted, such as a cooperative one, \
                 and its kernels will not show; --device-source hip shows all that HIP launches",
            );
        }
    }
}

/// A plain queue is made for the program, and an intercepted one for a tool above us.
const FOR_PROGRAM: usize = 0;
const FOR_TOOL: usize = 1;
static NEXT_CREATE: [Next<hsa_sys::hsa_queue_create_fn>; 2] = [const { Next::new() }; 2];
static NEXT_CREATE_MANY: Next<next::hsa_amd_queue_create_fn> = Next::new();
static NEXT_DESTROY: Next<hsa_sys::hsa_queue_destroy_fn> = Next::new();
static NEXT_STAMP: Next<hsa_sys::hsa_amd_profiling_set_profiler_enabled_fn> = Next::new();
static NEXT_RESERVE: [Next<hsa_sys::hsa_queue_add_write_index_screlease_fn>; 4] =
    [const { Next::new() }; 4];
static NEXT_READ_INDEX: [Next<hsa_sys::hsa_queue_load_read_index_relaxed_fn>; 2] =
    [const { Next::new() }; 2];

pub(super) fn hook(tables: Tables) {
    let core = tables.core;
    let amd = tables.amd;
    slot!(core, hsa_queue_create_fn).hook(create::<FOR_PROGRAM>, &NEXT_CREATE[FOR_PROGRAM]);
    slot!(amd, hsa_amd_queue_intercept_create_fn).hook(create::<FOR_TOOL>, &NEXT_CREATE[FOR_TOOL]);
    slot!(core, hsa_queue_destroy_fn).hook(destroy, &NEXT_DESTROY);
    slot!(amd, hsa_amd_profiling_set_profiler_enabled_fn).hook(keep_stamping, &NEXT_STAMP);
    slot!(core, hsa_queue_add_write_index_screlease_fn).hook(reserve::<0>, &NEXT_RESERVE[0]);
    slot!(core, hsa_queue_add_write_index_relaxed_fn).hook(reserve::<1>, &NEXT_RESERVE[1]);
    slot!(core, hsa_queue_add_write_index_scacquire_fn).hook(reserve::<2>, &NEXT_RESERVE[2]);
    slot!(core, hsa_queue_add_write_index_scacq_screl_fn).hook(reserve::<3>, &NEXT_RESERVE[3]);
    slot!(core, hsa_queue_load_read_index_scacquire_fn).hook(read_index::<0>, &NEXT_READ_INDEX[0]);
    slot!(core, hsa_queue_load_read_index_relaxed_fn).hook(read_index::<1>, &NEXT_READ_INDEX[1]);
    // SAFETY: a table that reaches this far has that function there.
    let create_many_slot = unsafe { amd.slot_at(hsa_sys::slot_offset(next::QUEUE_CREATE_SLOT)) };
    create_many_slot.hook(create_many as _, &NEXT_CREATE_MANY);
}

/// The arguments of `hsa_queue_create`.
struct QueueRequest {
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_sys::hsa_queue_type32_t,
    callback: ErrorCallback,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    is_for_tool: bool,
}

/// `None` leaves it to the runtime, which either makes a plain queue or says what is wrong.
fn create_intercepted(request: &QueueRequest) -> Option<*mut hsa_queue_t> {
    let timer = DeviceTimer::current().filter(|timer| timer.is_ours())?;
    let gpu = timer.session.gpus.of_agent(request.agent)?;
    // A GPU has one cooperative queue, which the proxy would take for its own and delete.
    if request.kind == hsa_sys::HSA_QUEUE_TYPE_COOPERATIVE {
        return None;
    }
    let runtime = &timer.runtime;
    let mut queue = std::ptr::null_mut();
    // SAFETY: it takes what `hsa_queue_create` does.
    let status = unsafe {
        (runtime.intercept_create)(
            request.agent,
            request.size,
            request.kind,
            request.callback,
            request.data,
            request.private_bytes,
            request.group_bytes,
            &mut queue,
        )
    };
    // SAFETY: after a success it is a live queue.
    let created = unsafe { queue.as_ref() }.filter(|_| status == HSA_STATUS_SUCCESS)?;
    let interceptor = timer.queues.add(timer, created, request, gpu);
    let data = Arc::as_ptr(&interceptor).cast_mut().cast();
    // SAFETY: the queue is live, and `queues` keeps the handler's data until it is destroyed.
    unsafe {
        (runtime.stamp_packets)(queue, 1);
        (runtime.intercept_register)(queue, Some(handle_packets), data);
    }
    Some(queue)
}

unsafe extern "C" fn create<const CALLER: usize>(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_sys::hsa_queue_type32_t,
    callback: ErrorCallback,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    out: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    let request = QueueRequest {
        agent,
        size,
        kind,
        callback,
        data,
        private_bytes,
        group_bytes,
        is_for_tool: CALLER == FOR_TOOL,
    };
    if !out.is_null()
        && let Some(queue) = catch_panic(None, || create_intercepted(&request))
    {
        // SAFETY: that is where the program wants its queue.
        unsafe { out.write(queue) };
        return HSA_STATUS_SUCCESS;
    }
    let next = &NEXT_CREATE[CALLER];
    call_next!(next(
        agent,
        size,
        kind,
        callback,
        data,
        private_bytes,
        group_bytes,
        out
    ))
}

/// What a descriptor asks for, if the older call can give the same.
fn request_of(agent: hsa_agent_t, wanted: &hsa_amd_queue_create_desc_t) -> Option<QueueRequest> {
    let is_plain = wanted.engine_type == next::HSA_AMD_QUEUE_ENGINE_COMPUTE
        && wanted.traffic_class == 0
        && (wanted.queue_size_bytes as usize).is_multiple_of(size_of::<AqlPacket>());
    // The flags only choose where the ring lives, and an intercepted queue has a ring of its own.
    is_plain.then_some(QueueRequest {
        agent,
        size: wanted.queue_size_bytes / size_of::<AqlPacket>() as u32,
        kind: wanted.compute.type_,
        callback: wanted.callback,
        data: wanted.callback_data,
        private_bytes: wanted.compute.private_segment_size,
        group_bytes: u32::MAX,
        is_for_tool: false,
    })
}

fn create_described(agent: hsa_agent_t, wanted: &mut hsa_amd_queue_create_desc_t) -> Option<()> {
    let runtime = &DeviceTimer::current()?.runtime;
    let queue = create_intercepted(&request_of(agent, wanted)?)?;
    let mask = wanted.compute.cu_mask;
    let mask_bits = wanted.compute.cu_mask_count;
    // SAFETY: the queue is live, and the program vouches for the mask.
    let is_set_up = unsafe {
        (runtime.queue_set_priority)(queue, wanted.priority) == HSA_STATUS_SUCCESS
            && (mask_bits == 0
                || (runtime.queue_set_cu_mask)(queue, mask_bits, mask) == HSA_STATUS_SUCCESS)
    };
    if !is_set_up {
        // SAFETY: nobody else has seen the queue.
        unsafe { destroy(queue) };
        return None;
    }
    wanted.queue = queue;
    Some(())
}

/// `hsa_amd_queue_create`, with which HIP makes its queues after ROCm 7.
unsafe extern "C" fn create_many(
    agent: hsa_agent_t,
    descriptors: *mut hsa_amd_queue_create_desc_t,
    count: u32,
) -> hsa_status_t {
    let at = |index: u32| descriptors.wrapping_add(index as usize);
    // SAFETY: every version starts with its number, and those before this one had our size.
    let is_known =
        |index| unsafe { (*at(index)).version } == next::HSA_AMD_QUEUE_CREATE_DESC_VERSION;
    let is_timing = DeviceTimer::current().is_some();
    if !is_timing || descriptors.is_null() || count == 0 || !(0..count).all(is_known) {
        return call_next!(NEXT_CREATE_MANY(agent, descriptors, count));
    }
    (0..count).fold(HSA_STATUS_SUCCESS, |so_far, index| {
        // SAFETY: the program lends that many descriptors.
        let status = catch_panic(None, || create_described(agent, unsafe { &mut *at(index) }))
            .map_or_else(
                || call_next!(NEXT_CREATE_MANY(agent, at(index), 1)),
                |()| HSA_STATUS_SUCCESS,
            );
        if so_far == HSA_STATUS_SUCCESS {
            status
        } else {
            so_far
        }
    })
}

unsafe extern "C" fn destroy(queue: *mut hsa_queue_t) -> hsa_status_t {
    let timer = DeviceTimer::current().filter(|timer| timer.is_ours());
    // Forget it first, since another thread's new queue may take its address.
    let interceptor = catch_panic(None, || timer?.queues.remove(queue));
    let status = call_next!(NEXT_DESTROY(queue));
    if let Some((timer, interceptor)) = timer.zip(interceptor) {
        catch_panic((), || {
            if let Some(tracer) = &timer.thread_trace {
                tracer.queue_destroyed(&interceptor.ring.place);
            }
            timer.collector.remove(&interceptor.ring);
            drop(interceptor);
        });
    }
    status
}

/// The program cannot switch off the stamps that we need.
unsafe extern "C" fn keep_stamping(queue: *mut hsa_queue_t, enable: i32) -> hsa_status_t {
    let timer = DeviceTimer::current().filter(|timer| timer.is_ours());
    let is_ours = timer.is_some_and(|timer| timer.queues.contains(queue));
    call_next!(NEXT_STAMP(queue, if is_ours { 1 } else { enable }))
}

/// `hsa_queue_add_write_index_*`: the last moment at which we surely are on the launching thread.
unsafe extern "C" fn reserve<const ORDER: usize>(queue: *const hsa_queue_t, count: u64) -> u64 {
    // SAFETY: this stands in for that function.
    let first = (NEXT_RESERVE[ORDER].get()).map_or(0, |next| unsafe { next(queue, count) });
    // SAFETY: the runtime has just used the queue.
    if let (Some(timer), Some(queue)) = (DeviceTimer::current(), unsafe { queue.as_ref() }) {
        match (timer.queues.find(queue), current_launch()) {
            (Some(interceptor), Some(launch)) => interceptor.attribute(first, count, launch),
            (Some(_), None) => {}
            (None, _) => timer.queues.warn_of_foreign_queue(queue),
        }
    }
    first
}

/// `hsa_queue_load_read_index_*`. Once packets pile up behind a full device queue, the ring is made
/// to look full too. ROCr 7.2 passes all of them on at once, and overruns a buffer if they are many.
unsafe extern "C" fn read_index<const ORDER: usize>(queue: *const hsa_queue_t) -> u64 {
    // SAFETY: this stands in for that function.
    let read = (NEXT_READ_INDEX[ORDER].get()).map_or(0, |next| unsafe { next(queue) });
    // SAFETY: the runtime has just used the queue.
    let (Some(timer), Some(queue)) = (DeviceTimer::current(), unsafe { queue.as_ref() }) else {
        return read;
    };
    // SAFETY: as above.
    let reserved = unsafe { (timer.runtime.queue_write_index)(queue) }.saturating_sub(read);
    // A program may write many packets before it rings the doorbell, and would hang if the ring
    // looked full meanwhile. HIP rings for each.
    let has_rung =
        |interceptor: &Interceptor| crate::capture::hip::is_hooked() || !interceptor.ring.is_idle();
    let is_full = reserved > MAX_BACKLOG.min(u64::from(queue.size) / 2)
        && timer.queues.find(queue).is_some_and(has_rung)
        && holds_packet(queue, read);
    read.saturating_sub(if is_full { queue.size.into() } else { 0 })
}

/// Whether the slot has been written, and not yet passed on.
fn holds_packet(queue: &hsa_queue_t, index: u64) -> bool {
    let slot = (index % u64::from(queue.size)) as usize;
    // SAFETY: the ring has `size` packets, and each starts with a header that is used atomically.
    let header =
        unsafe { AtomicU16::from_ptr(queue.base_address.cast::<AqlPacket>().add(slot).cast()) };
    u32::from(header.load(Relaxed) & 0xff) != hsa_sys::HSA_PACKET_TYPE_INVALID
}
