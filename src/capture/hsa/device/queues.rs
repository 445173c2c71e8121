//! Makes the program's queues so that their packets can be timed, and keeps track of them.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex};

use hsa_sys::next::{self, hsa_amd_queue_create_desc_t};
use hsa_sys::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_queue_t, hsa_status_t};

use super::direct::{self, DirectQueue};
use super::in_flight::WorkRing;
use super::intercept::{Interceptor, handle_packets};
use super::packet::AqlPacket;
use super::signal::queue_of_doorbell;
use super::work::QueueLocation;
use super::{DeviceTimer, lock};
use crate::capture::catch_panic;
use crate::capture::tables::{Next, Tables, call_next, slot};

/// More queues than a driver gives to one process.
const INDEX_SLOTS: usize = 2048;
const PROBES: usize = 16;

type ErrorCallback = Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>;

pub(super) enum TimedQueue {
    Direct(DirectQueue),
    Intercepted(Interceptor),
}

impl TimedQueue {
    fn ring(&self) -> &Arc<WorkRing> {
        match self {
            Self::Direct(direct) => &direct.ring,
            Self::Intercepted(interceptor) => &interceptor.ring,
        }
    }
}

#[derive(Default)]
struct IndexSlot {
    queue: AtomicPtr<hsa_queue_t>,
    timed: AtomicPtr<TimedQueue>,
}

pub(super) struct TimedQueues {
    /// With the address of each one's queue. The lock also guards changes to the index.
    all: Mutex<Vec<(usize, Arc<TimedQueue>)>>,
    /// By the queue's id, for threads that must take no lock.
    index: Box<[IndexSlot]>,
    has_warned: AtomicBool,
}

impl Default for TimedQueues {
    fn default() -> Self {
        Self {
            all: Mutex::default(),
            index: (0..INDEX_SLOTS).map(|_| IndexSlot::default()).collect(),
            has_warned: false.into(),
        }
    }
}

impl TimedQueues {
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
    pub(super) fn find<'q>(&self, queue: &'q hsa_queue_t) -> Option<&'q TimedQueue> {
        // SAFETY: it lives as long as its queue.
        unsafe { self.slot_of(queue)?.timed.load(Relaxed).as_ref() }
    }

    /// Gives the queue the lowest number that is free on its GPU, so that tracks are reused.
    fn add(
        &self,
        queue: &hsa_queue_t,
        (agent, gpu): (hsa_agent_t, u16),
        make: impl FnOnce(QueueLocation) -> TimedQueue,
    ) -> Arc<TimedQueue> {
        let mut all = lock(&self.all);
        let is_taken = |number: &u32| {
            let mut places = all.iter().map(|(_, other)| &other.ring().place);
            places.any(|place| (place.gpu, place.queue) == (gpu, *number))
        };
        let place = QueueLocation {
            agent,
            gpu,
            queue: (0..u32::MAX).find(|number| !is_taken(number)).unwrap_or(0),
        };
        let timed = Arc::new(make(place));
        let pointer = std::ptr::from_ref(queue).cast_mut();
        all.push((pointer.addr(), Arc::clone(&timed)));
        if let Some(slot) = (self.probes(queue)).find(|slot| slot.queue.load(Relaxed).is_null()) {
            slot.timed.store(Arc::as_ptr(&timed).cast_mut(), Relaxed);
            slot.queue.store(pointer, Release);
        }
        timed
    }

    /// The pointer is followed only if it is one of our queues.
    fn remove(&self, queue: *mut hsa_queue_t) -> Option<Arc<TimedQueue>> {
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
    pub(super) fn warn_of_foreign_queue(&self, queue: &hsa_queue_t) {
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

pub(super) fn hook(tables: Tables) {
    let core = tables.core;
    let amd = tables.amd;
    slot!(core, hsa_queue_create_fn).hook(create::<FOR_PROGRAM>, &NEXT_CREATE[FOR_PROGRAM]);
    slot!(amd, hsa_amd_queue_intercept_create_fn).hook(create::<FOR_TOOL>, &NEXT_CREATE[FOR_TOOL]);
    slot!(core, hsa_queue_destroy_fn).hook(destroy, &NEXT_DESTROY);
    slot!(amd, hsa_amd_profiling_set_profiler_enabled_fn).hook(keep_stamping, &NEXT_STAMP);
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
    /// It asks for its packets to lie elsewhere than usual.
    has_own_ring: bool,
}

impl QueueRequest {
    /// `create` is `hsa_queue_create`, or takes what that does.
    fn create_with<'q>(&self, create: hsa_sys::hsa_queue_create_fn) -> Option<&'q hsa_queue_t> {
        let mut queue = std::ptr::null_mut();
        // SAFETY: the arguments are the program's own.
        let status = unsafe {
            create(
                self.agent,
                self.size,
                self.kind,
                self.callback,
                self.data,
                self.private_bytes,
                self.group_bytes,
                &mut queue,
            )
        };
        // SAFETY: after a success it is a live queue.
        unsafe { queue.as_ref() }.filter(|_| status == HSA_STATUS_SUCCESS)
    }
}

/// `None` leaves it to the runtime, which either makes a plain queue or says what is wrong.
fn create_timed(request: &QueueRequest) -> Option<*mut hsa_queue_t> {
    let timer = DeviceTimer::current().filter(|timer| timer.is_ours())?;
    let device = (request.agent, timer.session.gpus.of_agent(request.agent)?);
    timer.session.watch_gpu(device.1);
    // A GPU has one cooperative queue, which the proxy would take for its own and delete.
    if request.kind == hsa_sys::HSA_QUEUE_TYPE_COOPERATIVE {
        return None;
    }
    let queue = create_direct(timer, request, device)
        .or_else(|| create_intercepted(timer, request, device))?;
    let queue = std::ptr::from_ref(queue).cast_mut();
    // SAFETY: the queue is live.
    unsafe { (timer.runtime.stamp_packets)(queue, 1) };
    Some(queue)
}

fn create_direct(
    timer: &'static DeviceTimer,
    request: &QueueRequest,
    device: (hsa_agent_t, u16),
) -> Option<&'static hsa_queue_t> {
    let is_plain = timer.times_hip_directly && !request.is_for_tool && !request.has_own_ring;
    if !is_plain || !direct::is_of_hip(request.callback? as _) {
        return None;
    }
    let queue = request.create_with(timer.runtime.queue_create)?;
    // A tool below us may have made a proxy, whose doorbell we would not recognise.
    // SAFETY: the queue is live.
    let rung = unsafe { queue_of_doorbell(queue.doorbell_signal) };
    if !rung.is_some_and(|rung| std::ptr::eq(rung, queue)) {
        // SAFETY: nobody else has seen the queue.
        unsafe { (timer.runtime.queue_destroy)(std::ptr::from_ref(queue).cast_mut()) };
        return None;
    }
    let make = |place| TimedQueue::Direct(DirectQueue::new(timer, place, queue));
    timer.queues.add(queue, device, make);
    Some(queue)
}

fn create_intercepted(
    timer: &'static DeviceTimer,
    request: &QueueRequest,
    device: (hsa_agent_t, u16),
) -> Option<&'static hsa_queue_t> {
    let queue = request.create_with(timer.runtime.intercept_create)?;
    let make =
        |place| TimedQueue::Intercepted(Interceptor::new(timer, place, queue, request.is_for_tool));
    if let TimedQueue::Intercepted(interceptor) = &*timer.queues.add(queue, device, make) {
        let data = std::ptr::from_ref(interceptor).cast_mut().cast();
        let queue = std::ptr::from_ref(queue).cast_mut();
        // SAFETY: the queue is live, and `queues` keeps the handler's data until it is destroyed.
        unsafe { (timer.runtime.intercept_register)(queue, Some(handle_packets), data) };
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
        has_own_ring: false,
    };
    if !out.is_null()
        && let Some(queue) = catch_panic(None, || create_timed(&request))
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
        has_own_ring: wanted.flags != 0,
    })
}

fn create_described(agent: hsa_agent_t, wanted: &mut hsa_amd_queue_create_desc_t) -> Option<()> {
    let runtime = &DeviceTimer::current()?.runtime;
    let queue = create_timed(&request_of(agent, wanted)?)?;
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
    let timed = catch_panic(None, || timer?.queues.remove(queue));
    let status = call_next!(NEXT_DESTROY(queue));
    if let Some((timer, timed)) = timer.zip(timed) {
        catch_panic((), || {
            if let Some(tracer) = &timer.thread_trace {
                tracer.queue_destroyed(&timed.ring().place);
            }
            timer.collector.remove(timed.ring());
            drop(timed);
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
