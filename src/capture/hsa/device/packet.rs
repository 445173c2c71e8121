//! AQL packets, as far as we must understand them.

use std::marker::PhantomData;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Acquire;

use hsa_sys::next::{self, hsa_amd_ext_kernel_dispatch_packet_t};
use hsa_sys::{hsa_kernel_dispatch_packet_t, hsa_queue_t, hsa_signal_t};

const BARRIER_BIT: u64 = 1 << hsa_sys::HSA_PACKET_HEADER_BARRIER;
/// The vendor format of a packet that runs PM4 commands.
const PM4: u32 = 1;

/// Any packet. Its header is in the first word, and its completion signal is the last.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct AqlPacket([u64; 8]);

/// Where a queue has the packet of some index.
#[derive(Clone, Copy)]
pub(super) struct PacketSlot<'q>(*mut AqlPacket, PhantomData<&'q hsa_queue_t>);

impl<'q> PacketSlot<'q> {
    #[inline]
    pub(super) fn of(queue: &'q hsa_queue_t, index: u64) -> Self {
        // The size is a power of two.
        let slot = index as usize & (queue.size as usize - 1);
        Self(
            queue.base_address.cast::<AqlPacket>().wrapping_add(slot),
            PhantomData,
        )
    }

    /// `None` until the program has written the packet, and once that has been passed on.
    #[inline]
    pub(super) fn written(self) -> Option<AqlPacket> {
        // SAFETY: the slot is inside the ring, and starts with a header that is used atomically.
        let header = unsafe { AtomicU16::from_ptr(self.0.cast()) }.load(Acquire);
        // SAFETY: as above. The header is written last.
        (u32::from(header & 0xff) != hsa_sys::HSA_PACKET_TYPE_INVALID)
            .then(|| unsafe { self.0.read_volatile() })
    }

    /// The device must not yet know of the packet.
    #[inline]
    pub(super) fn set_completion(self, signal: hsa_signal_t) {
        // SAFETY: the slot is inside the ring, and the program is done with it.
        unsafe { (&raw mut (*self.0).0[7]).write_volatile(signal.handle) };
    }
}

pub(super) enum PacketKind {
    Kernel(DispatchPacket),
    Barrier,
    /// Commands of which we only know that they complete a signal.
    Commands,
    /// Its last word need not be a signal.
    Unknown,
}

/// What a packet says of its kernel.
#[derive(Clone, Copy)]
pub(super) struct DispatchPacket {
    pub(super) kernel_object: u64,
    pub(super) arguments: u64,
    /// In work-items.
    pub(super) grid: [u32; 3],
    pub(super) workgroup: [u16; 3],
    pub(super) lds_bytes: u32,
    pub(super) scratch_bytes: u32,
}

impl AqlPacket {
    /// A packet that waits for all before it, and until `dependency` is 0.
    pub(super) fn barrier(dependency: Option<hsa_signal_t>) -> Self {
        let header = u64::from(hsa_sys::HSA_PACKET_TYPE_BARRIER_AND) | BARRIER_BIT;
        Self([
            header,
            dependency.unwrap_or_default().handle,
            0,
            0,
            0,
            0,
            0,
            0,
        ])
    }

    /// aqlprofile leaves the header to us.
    pub(super) fn with_vendor_header(mut self) -> Self {
        self.0[0] = self.0[0] & !0xffff | u64::from(hsa_sys::HSA_PACKET_TYPE_VENDOR_SPECIFIC);
        self.in_order()
    }

    pub(super) fn in_order(mut self) -> Self {
        self.0[0] |= BARRIER_BIT;
        self
    }

    pub(super) fn words(self) -> [u64; 8] {
        self.0
    }

    #[inline]
    pub(super) fn kind(&self) -> PacketKind {
        let [kind, _, format, ..] = self.0[0].to_le_bytes().map(u32::from);
        match (kind, format) {
            (hsa_sys::HSA_PACKET_TYPE_KERNEL_DISPATCH, _) => PacketKind::Kernel(self.dispatch()),
            (hsa_sys::HSA_PACKET_TYPE_BARRIER_AND | hsa_sys::HSA_PACKET_TYPE_BARRIER_OR, _)
            | (
                hsa_sys::HSA_PACKET_TYPE_VENDOR_SPECIFIC,
                hsa_sys::HSA_AMD_PACKET_TYPE_BARRIER_VALUE,
            ) => PacketKind::Barrier,
            (hsa_sys::HSA_PACKET_TYPE_VENDOR_SPECIFIC, PM4) => PacketKind::Commands,
            (hsa_sys::HSA_PACKET_TYPE_VENDOR_SPECIFIC, _)
                if format == u32::from(next::HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH) =>
            {
                PacketKind::Kernel(self.dispatch_of_clusters())
            }
            _ => PacketKind::Unknown,
        }
    }

    #[inline]
    fn dispatch(&self) -> DispatchPacket {
        // SAFETY: the sizes are equal, and its fields take any bits.
        let packet: hsa_kernel_dispatch_packet_t = unsafe { std::mem::transmute(self.0) };
        DispatchPacket {
            kernel_object: packet.kernel_object,
            arguments: packet.kernarg_address.addr() as u64,
            grid: [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z],
            workgroup: [
                packet.workgroup_size_x,
                packet.workgroup_size_y,
                packet.workgroup_size_z,
            ],
            lds_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
        }
    }

    /// It differs from the plain packet only in how it gives the grid.
    fn dispatch_of_clusters(&self) -> DispatchPacket {
        // SAFETY: the sizes are equal, and its fields take any bits.
        let packet: hsa_amd_ext_kernel_dispatch_packet_t = unsafe { std::mem::transmute(self.0) };
        let plain = self.dispatch();
        let clusters = [
            (packet.cluster_count_x, packet.cluster_size_x),
            (packet.cluster_count_y.into(), packet.cluster_size_y),
            (packet.cluster_count_z.into(), packet.cluster_size_z),
        ];
        let grid = [0, 1, 2].map(|axis| {
            let (count, size) = clusters[axis];
            count.saturating_mul(u32::from(size) * u32::from(plain.workgroup[axis]))
        });
        DispatchPacket { grid, ..plain }
    }

    /// Whether this is `original`, as a tool may have passed it on: a kernel with another signal and
    /// another header, or anything else unchanged.
    pub(super) fn stands_for(&self, original: &Self) -> bool {
        match (self.kind(), original.kind()) {
            // A tool may also swap the code, but the address of the arguments stays.
            (PacketKind::Kernel(ours), PacketKind::Kernel(theirs)) => {
                ours.kernel_object == theirs.kernel_object || self.0[5] == original.0[5]
            }
            _ => self.0 == original.0,
        }
    }

    /// Whether it starts only once all earlier packets of its queue have ended.
    #[inline]
    pub(super) fn is_in_order(&self) -> bool {
        self.0[0] & BARRIER_BIT != 0
    }

    #[inline]
    pub(super) fn completion(&self) -> hsa_signal_t {
        hsa_signal_t { handle: self.0[7] }
    }

    #[inline]
    pub(super) fn completing(mut self, signal: hsa_signal_t) -> Self {
        self.0[7] = signal.handle;
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_of_clusters_is_counted_in_work_items() {
        // Workgroups of 64×2×1, in 10×3×1 clusters of 4×2×1.
        let words = [
            3 << 16 | 64 << 32 | 2 << 48,
            1 | 10 << 32,
            3 | 1 << 16 | 4 << 32 | 2 << 40 | 1 << 48,
            16 | 512 << 32,
            0xabc0,
            0,
            0,
            0,
        ];
        let PacketKind::Kernel(dispatch) = AqlPacket(words).kind() else {
            panic!("not taken for a kernel");
        };
        assert_eq!(dispatch.grid, [2560, 12, 1]);
        assert_eq!(dispatch.workgroup, [64, 2, 1]);
        assert_eq!((dispatch.scratch_bytes, dispatch.lds_bytes), (16, 512));
        assert_eq!(dispatch.kernel_object, 0xabc0);
    }
}
