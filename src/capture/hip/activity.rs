//! HIP's records of finished kernels, copies and barriers, as device slices.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use roctracer_sys::activity_record_t;
use roctracer_sys::hip as sys;

use super::Hip;
use super::arguments::Arguments;
use super::functions::Function;
use crate::capture::Session;
use crate::capture::kernels::args::ArgList;
use crate::capture::kernels::names::Symbol;
use crate::capture::options::DeviceSource;
use crate::spool::record::{Arg, Audience, Name, Text};
use crate::sys::clock::Timestamp;
use crate::tracer::{Category, CorrelationId, Queue};

const RECTANGLES: u64 = 4096;

pub(super) struct CopyNames {
    by_kind: Vec<(u32, Name)>,
    other: Name,
    barrier: Name,
    /// By correlation id, the id and the `hipMemcpyKind` of recent rectangular copies.
    rectangles: Box<[AtomicU64]>,
}

impl CopyNames {
    pub(super) fn new(session: &Session) -> Self {
        let names = [
            (sys::COMMAND_COPY_HOST_TO_DEVICE, "CopyHostToDevice"),
            (sys::COMMAND_COPY_DEVICE_TO_HOST, "CopyDeviceToHost"),
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE, "CopyDeviceToDevice"),
            (sys::COMMAND_FILL_BUFFER, "FillBuffer"),
            (sys::COMMAND_COPY_HOST_TO_DEVICE_2D, "CopyHostToDevice2D"),
            (sys::COMMAND_COPY_DEVICE_TO_HOST_2D, "CopyDeviceToHost2D"),
            (
                sys::COMMAND_COPY_DEVICE_TO_DEVICE_2D,
                "CopyDeviceToDevice2D",
            ),
            (sys::COMMAND_READ_IMAGE, "ReadImage"),
            (sys::COMMAND_WRITE_IMAGE, "WriteImage"),
            (sys::COMMAND_COPY_IMAGE, "CopyImage"),
            (sys::COMMAND_COPY_IMAGE_TO_BUFFER, "CopyImageToBuffer"),
            (sys::COMMAND_COPY_BUFFER_TO_IMAGE, "CopyBufferToImage"),
            (sys::COMMAND_FILL_IMAGE, "FillImage"),
        ];
        Self {
            by_kind: names.map(|(kind, name)| (kind, session.name(name))).into(),
            other: session.name("Copy"),
            barrier: session.name("Barrier"),
            rectangles: (0..RECTANGLES).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    fn rectangle(&self, id: u64) -> &AtomicU64 {
        &self.rectangles[(id % RECTANGLES) as usize]
    }

    fn of_copy(&self, record: &activity_record_t) -> Name {
        let id = record.correlation_id;
        let noted = self.rectangle(id).load(Relaxed) ^ id << 8;
        let kind = match (record.kind, u32::try_from(noted)) {
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE_2D, Ok(sys::hipMemcpyHostToDevice)) => {
                sys::COMMAND_COPY_HOST_TO_DEVICE_2D
            }
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE_2D, Ok(sys::hipMemcpyDeviceToHost)) => {
                sys::COMMAND_COPY_DEVICE_TO_HOST_2D
            }
            (kind, _) => kind,
        };
        self.by_kind
            .iter()
            .find(|(known, _)| *known == kind)
            .map_or(self.other, |(_, name)| *name)
    }
}

/// Keeps what HIP's record of a copy from or to pinned memory will lack: a plain one has no size,
/// and a rectangular one is said to stay on the device.
#[inline]
pub(super) fn note_copy(
    hip: &Hip,
    function: &Function,
    arguments: Arguments,
    id: CorrelationId,
    list: &mut ArgList,
) {
    let size = function.shown.iter().find(|(key, _)| *key == hip.keys.size);
    if let Some(&(_, size)) = size {
        list.push(Arg::new(hip.session.copy_bytes, arguments.word(size)).meant_for(Audience::Work));
    } else if let Some(kind) = arguments.shown_word(function, sys::Class::MemcpyKind) {
        hip.copy_names
            .rectangle(id.get())
            .store(id.get() << 8 | kind & 0xff, Relaxed);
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
    let names = &hip.copy_names;
    if let Some(late_start) = &hip.late_start {
        late_start.learn_gpus(session);
    }
    // SAFETY: device work has this place.
    let place = unsafe { record.place.device };
    let node = place.device_id as u32;
    let queue = Queue::unnamed(
        session.gpus.of_node(node).unwrap_or(node as u16),
        place.queue_id as u32,
    );
    let slice = |category: &Category, name: Text<'_>, args: &[Arg<'_>]| {
        let work = category
            .work(&queue, name)
            .args(args)
            .launched_by(CorrelationId::new(record.correlation_id));
        let by_stream = !session.options.content.group_by_queue;
        let work = if is_buffered {
            work.by_stream(by_stream)
        } else {
            work.reported_by_runtime(by_stream)
        };
        work.record(Timestamp::from_nanos(record.begin_ns)..Timestamp::from_nanos(record.end_ns));
    };
    match record.op {
        sys::OP_DISPATCH => {
            // SAFETY: a dispatch has a name, which is null or a C string.
            let symbol = unsafe {
                record
                    .detail
                    .kernel_name
                    .as_ref()
                    .map(|start| CStr::from_ptr(start))
            };
            let symbol = Symbol::new(symbol.unwrap_or_default().to_bytes());
            let mut args = ArgList::new();
            if let Some(resources) = session.code_objects.by_symbol.get(symbol) {
                session.kernel_keys.add_resources(resources, &mut args);
            }
            let name = session.kernel_names.of_symbol(symbol);
            slice(&session.kernels, name.text(), &args);
        }
        sys::OP_COPY => {
            // SAFETY: a copy has a size.
            let bytes = unsafe { record.detail.bytes };
            slice(
                &session.copies,
                names.of_copy(record).into(),
                (bytes != 0)
                    .then(|| Arg::new(session.copy_bytes, bytes))
                    .as_slice(),
            );
        }
        sys::OP_BARRIER => slice(&session.barriers, names.barrier.into(), &[]),
        _ => {}
    }
}
