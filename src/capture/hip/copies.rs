//! The names of HIP's copies.
//!
//! The GPU reaches pinned memory as it does its own, so HIP says that a copy from or to it stays
//! on the device. The true direction comes from the call.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use hsa_sys::hsa_amd_pointer_info_fn;
use roctracer_sys::activity_record_t;
use roctracer_sys::hip as sys;

use super::Hip;
use super::arguments::Arguments;
use super::functions::Function;
use crate::capture::pointers::{Direction, MemoryOwner, owner_of};
use crate::capture::runtime::running_hsa;
use crate::capture::tables::slot;
use crate::capture::{Session, lock};
use crate::event::name;
use crate::spool::record::Name;
use crate::tracer::CorrelationId;

/// A call that is captured, or that fails, gets no record. Past this many the lowest ids go.
const MAX_NOTED: usize = 1 << 16;
const COMMAND_COPY_BATCH: u32 = 0x4504;

pub(super) struct Copies {
    by_kind: Vec<(u32, Name)>,
    /// By correlation id, the copies from or to the host that have no record yet.
    noted: Mutex<BTreeMap<u64, Direction>>,
    pointer_info: OnceLock<Option<hsa_amd_pointer_info_fn>>,
}

impl Copies {
    pub(super) fn new(session: &Session) -> Self {
        let names = [
            (sys::COMMAND_COPY_HOST_TO_DEVICE, "CopyHostToDevice"),
            (sys::COMMAND_COPY_DEVICE_TO_HOST, "CopyDeviceToHost"),
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE, "CopyDeviceToDevice"),
            (sys::COMMAND_FILL_BUFFER, name::FILL),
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
            (COMMAND_COPY_BATCH, "CopyBatch"),
        ];
        // The table's entry is not yet hooked, so our own calls are not traced.
        let from_table = slot!(session.tables().amd, hsa_amd_pointer_info_fn).get();
        Self {
            by_kind: names.map(|(kind, name)| (kind, session.name(name))).into(),
            noted: Mutex::default(),
            pointer_info: from_table.map_or_else(OnceLock::new, |_| from_table.into()),
        }
    }

    pub(super) fn note(
        &self,
        hip: &Hip,
        function: &Function,
        arguments: Arguments,
        id: CorrelationId,
    ) {
        // A forked child, which may have inherited the lock, has no open session.
        if let Some(direction) = function
            .transfer
            .and_then(|it| it.direction(hip, arguments))
            && !(direction.from_gpu && direction.to_gpu)
            && hip.session.is_open()
        {
            let mut noted = lock(&self.noted);
            if noted.len() == MAX_NOTED {
                noted.pop_first();
            }
            noted.insert(id.get(), direction);
        }
    }

    /// The addresses are the source's and the destination's. A symbol or an array has none.
    pub(super) fn direction(
        &self,
        session: &Session,
        kind: u32,
        addresses: [Option<u64>; 2],
    ) -> Option<Direction> {
        Some(Direction::new(match kind {
            sys::hipMemcpyHostToHost => [false, false],
            sys::hipMemcpyHostToDevice => [false, true],
            sys::hipMemcpyDeviceToHost => [true, false],
            sys::hipMemcpyDefault => {
                // SAFETY: that is the function's type.
                let exported = || unsafe { running_hsa()?.function(c"hsa_amd_pointer_info") };
                let pointer_info = (*self.pointer_info.get_or_init(exported))?;
                let [from, to] = addresses.map(|address| match address {
                    Some(address) => owner_of(pointer_info, &session.gpus, address as _)
                        .map(|owner| owner != MemoryOwner::Host),
                    None => Some(true),
                });
                [from?, to?]
            }
            _ => [true, true],
        }))
    }

    /// The direction that the call of this record had, if it is from or to the host.
    pub(super) fn take_direction(&self, record: &activity_record_t) -> Option<Direction> {
        lock(&self.noted).remove(&record.correlation_id)
    }

    /// What HIP calls this kind of record.
    pub(super) fn name_of(&self, kind: u32) -> Option<Name> {
        let known = self.by_kind.iter().find(|(known, _)| *known == kind);
        known.map(|(_, name)| *name)
    }
}
