//! What a kernel needs of a compute unit, from its descriptor.

use hsa_sys::kernel_descriptor_t;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Resources {
    /// Registers as the hardware allocates them, which is in blocks.
    pub(crate) vgprs: u16,
    pub(crate) accum_vgprs: u16,
    pub(crate) sgprs: u16,
    /// For each workgroup, without what the launch adds.
    pub(crate) lds_bytes: u32,
    /// For each work-item.
    pub(crate) scratch_bytes: u32,
}

impl Resources {
    /// `target` is a name such as `gfx90a`.
    pub(crate) fn new(descriptor: &kernel_descriptor_t, target: &str) -> Self {
        let version = target.trim_start_matches("gfx");
        let shares_with_accumulators = ["90a", "94", "95"]
            .iter()
            .any(|family| version.starts_with(family));
        let is_gfx10_or_later = version.len() > 3;
        let is_wave32 = descriptor.kernel_code_properties
            & hsa_sys::KERNEL_CODE_PROPERTY_ENABLE_WAVEFRONT_SIZE32
            != 0;
        let blocks = |field: u32| (field & 0x3f) as u16 + 1;
        let vector_blocks = blocks(descriptor.compute_pgm_rsrc1);
        let (vgprs, accum_vgprs) = if shares_with_accumulators {
            let architectural = 4 * blocks(descriptor.compute_pgm_rsrc3);
            (
                architectural,
                (8 * vector_blocks).saturating_sub(architectural),
            )
        } else {
            let block = match (is_wave32, version.starts_with("125")) {
                (true, true) => 16,
                (true, false) => 8,
                (false, _) => 4,
            };
            (vector_blocks * block, 0)
        };
        Self {
            vgprs,
            accum_vgprs,
            sgprs: if is_gfx10_or_later {
                128
            } else {
                16 * ((descriptor.compute_pgm_rsrc1 >> 6 & 0xf) as u16 / 2 + 1)
            },
            lds_bytes: descriptor.group_segment_fixed_size,
            scratch_bytes: descriptor.private_segment_fixed_size,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_are_counted_as_each_family_allocates_them() {
        let count = |target, rsrc1, rsrc3, properties| {
            // SAFETY: all of its fields are integers.
            let mut descriptor: kernel_descriptor_t = unsafe { std::mem::zeroed() };
            descriptor.compute_pgm_rsrc1 = rsrc1;
            descriptor.compute_pgm_rsrc3 = rsrc3;
            descriptor.kernel_code_properties = properties;
            let found = Resources::new(&descriptor, target);
            (found.vgprs, found.accum_vgprs, found.sgprs)
        };
        // The offset of the accumulators needs all six of its bits here.
        for target in ["gfx90a", "gfx942", "gfx950"] {
            assert_eq!(count(target, 63 | 12 << 6, 63, 0), (256, 256, 112));
        }
        assert_eq!(count("gfx906", 5 | 3 << 6, 0, 0), (24, 0, 32));
        assert_eq!(count("gfx1100", 5, 0, 1 << 10), (48, 0, 128));
        assert_eq!(count("gfx1250", 5, 0, 1 << 10), (96, 0, 128));
        assert_eq!(count("gfx1030", 5, 0, 0), (24, 0, 128));
    }
}
