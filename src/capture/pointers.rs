//! Whose memory an address is in, and so which way a copy goes.

use std::ffi::c_void;

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_amd_pointer_info_fn, hsa_amd_pointer_info_t};

use super::gpus::Gpus;
use crate::event::name;
use crate::spool::Spool;
use crate::spool::record::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Direction {
    pub(super) from_gpu: bool,
    pub(super) to_gpu: bool,
}

impl Direction {
    pub(super) const ON_HOST: Self = Self::new([false, false]);
    const NAMES: [name::CopyNames; 4] = [
        name::HOST_TO_HOST,
        name::HOST_TO_DEVICE,
        name::DEVICE_TO_HOST,
        name::DEVICE_TO_DEVICE,
    ];

    /// By whether the source and the destination are on a GPU.
    pub(super) const fn new([from_gpu, to_gpu]: [bool; 2]) -> Self {
        Self { from_gpu, to_gpu }
    }

    /// Below 4.
    pub(super) fn index(self) -> usize {
        usize::from(self.from_gpu) * 2 + usize::from(self.to_gpu)
    }

    /// The name of the track for such copies that have no stream.
    pub(super) fn track_name(self) -> &'static str {
        Self::NAMES[self.index()].1
    }
}

/// The names of the slices of copies and fills.
pub(crate) struct CopyNames {
    /// By direction: plain, and rectangular.
    directed: [[Name; 2]; 4],
    pub(super) undirected: Name,
    pub(super) fill: Name,
}

impl CopyNames {
    pub(super) fn new(spool: &Spool) -> Self {
        let both = |(name, _)| ["", "2D"].map(|suffix| spool.intern(&format!("{name}{suffix}")));
        Self {
            directed: Direction::NAMES.map(both),
            undirected: spool.intern(name::COPY),
            fill: spool.intern(name::FILL),
        }
    }

    pub(super) fn of(&self, direction: Direction, is_rectangular: bool) -> Name {
        self.directed[direction.index()][usize::from(is_rectangular)]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MemoryOwner {
    Host,
    Gpu(u16),
}

/// `None` for memory that has no fixed owner, or that the runtime does not know.
pub(super) fn owner_of(
    pointer_info: hsa_amd_pointer_info_fn,
    gpus: &Gpus,
    address: *const c_void,
) -> Option<MemoryOwner> {
    // SAFETY: all zeros is a valid value of it.
    let mut info: hsa_amd_pointer_info_t = unsafe { std::mem::zeroed() };
    info.size = size_of_val(&info) as u32;
    let no_list = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: the address is only looked up, and the result has the size that it states.
    let status = unsafe { pointer_info(address, &mut info, None, no_list.0, no_list.1) };
    match (status, info.type_) {
        (HSA_STATUS_SUCCESS, hsa_sys::HSA_EXT_POINTER_TYPE_LOCKED) => Some(MemoryOwner::Host),
        (HSA_STATUS_SUCCESS, hsa_sys::HSA_EXT_POINTER_TYPE_HSA) if info.agentOwner.handle != 0 => {
            Some((gpus.of_agent(info.agentOwner)).map_or(MemoryOwner::Host, MemoryOwner::Gpu))
        }
        _ => None,
    }
}
