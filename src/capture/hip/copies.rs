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
use crate::capture::pointers::{MemoryOwner, owner_of};
use crate::capture::runtime::running_hsa;
use crate::capture::tables::slot;
use crate::capture::{Session, lock};
use crate::spool::record::Name;
use crate::tracer::CorrelationId;

/// A call that is captured, or that fails, gets no record. Past this many the lowest ids go.
const MAX_NOTED: usize = 1 << 16;
const COMMAND_COPY_BATCH: u32 = 0x4504;

#[derive(Clone, Copy)]
enum Direction {
    ToDevice,
    ToHost,
}

pub(super) struct Copies {
    by_kind: Vec<(u32, Name)>,
    other: Name,
    /// By correlation id, the copies that cross between host and device and have no record yet.
    noted: Mutex<BTreeMap<u64, Direction>>,
    pointer_info: OnceLock<Option<hsa_amd_pointer_info_fn>>,
}

impl Copies {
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
            (COMMAND_COPY_BATCH, "CopyBatch"),
        ];
        // The table's entry is not yet hooked, so our own calls are not traced.
        let from_table = slot!(session.tables().amd, hsa_amd_pointer_info_fn).get();
        Self {
            by_kind: names.map(|(kind, name)| (kind, session.name(name))).into(),
            other: session.name("Copy"),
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
        if let Some(direction) = self.direction(hip, function, arguments)
            && hip.session.is_open()
        {
            let mut noted = lock(&self.noted);
            if noted.len() == MAX_NOTED {
                noted.pop_first();
            }
            noted.insert(id.get(), direction);
        }
    }

    fn direction(&self, hip: &Hip, function: &Function, arguments: Arguments) -> Option<Direction> {
        let given = arguments.shown_word(function, sys::Class::MemcpyKind);
        match given.map(|kind| kind as u32).or(function.copy_kind)? {
            sys::hipMemcpyHostToDevice => Some(Direction::ToDevice),
            sys::hipMemcpyDeviceToHost => Some(Direction::ToHost),
            sys::hipMemcpyDefault => {
                // SAFETY: that is the function's type.
                let exported = || unsafe { running_hsa()?.function(c"hsa_amd_pointer_info") };
                let pointer_info = (*self.pointer_info.get_or_init(exported))?;
                let owner = |key| {
                    let address = arguments.shown_as(function, key)?;
                    owner_of(pointer_info, &hip.session.gpus, address as _)
                };
                match (owner(hip.keys.src)?, owner(hip.keys.dst)?) {
                    (MemoryOwner::Host, MemoryOwner::Gpu(_)) => Some(Direction::ToDevice),
                    (MemoryOwner::Gpu(_), MemoryOwner::Host) => Some(Direction::ToHost),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    pub(super) fn name_of(&self, record: &activity_record_t) -> Name {
        let noted = lock(&self.noted).remove(&record.correlation_id);
        let kind = match (record.kind, noted) {
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE, Some(Direction::ToDevice)) => {
                sys::COMMAND_COPY_HOST_TO_DEVICE
            }
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE, Some(Direction::ToHost)) => {
                sys::COMMAND_COPY_DEVICE_TO_HOST
            }
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE_2D, Some(Direction::ToDevice)) => {
                sys::COMMAND_COPY_HOST_TO_DEVICE_2D
            }
            (sys::COMMAND_COPY_DEVICE_TO_DEVICE_2D, Some(Direction::ToHost)) => {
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
