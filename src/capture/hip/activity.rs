//! HIP's records of finished kernels, copies and barriers, as device slices.

use std::ffi::CStr;

use roctracer_sys::activity_record_t;
use roctracer_sys::hip as sys;

use super::work::{HipWork, Place, WorkKind};
use super::{Hip, copy_times};
use crate::capture::Session;
use crate::capture::options::DeviceSource;
use crate::event::category;
use crate::spool::record::Name;
use crate::sys::clock::{LATEST_NANOS, Timestamp};
use crate::tracer::{Category, CorrelationId, Queue};

const UPDATED_KERNEL: &str = "(kernel of an updated graph)";
/// HIP after 7.2 reports these kinds as dispatches, though they run no kernel.
const STREAM_OPERATIONS: [(u32, &str); 3] = [
    (0x4501, "StreamWaitValue"),
    (0x4502, "StreamWriteValue"),
    (0x4503, "StreamBatchMemOp"),
];

pub(super) struct WorkNames {
    barrier: Name,
    /// The category `barrier`, but shown whenever kernels are.
    stream_operations: Category,
}

impl WorkNames {
    pub(super) fn new(session: &Session) -> Self {
        Self {
            barrier: session.name("Barrier"),
            stream_operations: session.kernels.renamed(category::BARRIER),
        }
    }
}

#[inline]
pub(super) fn is_wanted(session: &Session, op: u32) -> bool {
    let kernels = session.kernels.is_admitted();
    let copies = session.copies.is_admitted();
    let barriers = session.barriers.is_admitted();
    session.device_source() == Some(DeviceSource::Hip)
        && match op {
            // HIP 6 reports nothing at all unless kernels are on.
            sys::OP_DISPATCH => kernels || copies || barriers,
            sys::OP_COPY => copies,
            sys::OP_BARRIER => barriers,
            _ => false,
        }
}

/// A buffered record comes late and in a burst, on a thread that may wait.
///
/// # Safety
/// The record must be one of HIP's device work, with its kernel's name still alive.
pub(super) unsafe fn record(hip: &Hip, record: &activity_record_t, is_buffered: bool) {
    let session = &*hip.session;
    let names = &hip.work_names;
    // Work that got no stamps has no true place on the timeline. ROCr converts the device's zero
    // to a time before the boot, which wraps around.
    let is_unset =
        |nanos: u64| nanos > LATEST_NANOS || (nanos == 0 && record.op != sys::OP_BARRIER);
    if is_unset(record.begin_ns) || is_unset(record.end_ns) {
        return session.recorder.spool.count_loss();
    }
    let end_ns = match record.op {
        sys::OP_COPY if record.end_ns < record.begin_ns => copy_times::end_of(record.begin_ns),
        _ => Some(record.end_ns),
    };
    let Some(end_ns) = end_ns else {
        return session.recorder.spool.count_loss();
    };
    if let Some(late_start) = &hip.late_start {
        late_start.learn_gpus(session);
    }
    // SAFETY: device work has this place.
    let place = unsafe { record.place.device };
    let node = place.device_id as u32;
    let gpu = session.gpus.of_node(node).unwrap_or(node as u16);
    session.watch_gpu(gpu);
    let queue = Queue::unnamed(gpu, place.queue_id as u32);
    let launch = CorrelationId::new(record.correlation_id);
    let place = Place {
        queue,
        launch,
        time: Timestamp::from_nanos(record.begin_ns)..Timestamp::from_nanos(end_ns),
        is_buffered,
    };
    let operation = STREAM_OPERATIONS
        .iter()
        .find(|(kind, _)| *kind == record.kind);
    if let Some(&(_, name)) = operation {
        return place.record(session, &names.stream_operations, name.into(), &[], None);
    }
    let is_overtaken = || {
        let replay = hip.late_records.as_ref().zip(launch);
        replay.is_some_and(|(graphs, replay)| graphs.is_overtaken(replay))
    };
    let kind = match record.op {
        sys::OP_DISPATCH if is_overtaken() => WorkKind::unnamed(UPDATED_KERNEL),
        // SAFETY: a dispatch has a name, which is null or a C string.
        sys::OP_DISPATCH => WorkKind::of_dispatch(session, unsafe {
            (record.detail.kernel_name.as_ref()).map(|start| CStr::from_ptr(start))
        }),
        // SAFETY: a copy has a size.
        sys::OP_COPY => WorkKind::of_copy(hip, record, unsafe { record.detail.bytes } as u64),
        sys::OP_BARRIER => {
            return place.record(session, &session.barriers, names.barrier.into(), &[], None);
        }
        _ => return,
    };
    let work = HipWork {
        place,
        kind,
        is_of_a_packet: record.kind == sys::COMMAND_GRAPH_KERNEL,
    };
    hip.replays.take(launch, work);
}
