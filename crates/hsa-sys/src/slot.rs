//! What a wrapper must know to stand in for any function in a table.

use crate::ApiTableVersion;

/// How the function in one slot of a table is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slot {
    /// The function's name, without the slot's `_fn`.
    pub name: &'static str,
    /// The 64-bit words of its arguments: six in registers, the rest on the stack.
    pub words: u8,
    pub returns: Returns,
    /// False if floating-point values or structs of more than 16 bytes are passed by value.
    pub is_plain: bool,
}

/// What a function leaves in the return register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// An `hsa_status_t` in the low 32 bits. The high ones are undefined.
    Status,
    /// Another integer, of 32 or 64 bits.
    Integer,
    Nothing,
}

pub(crate) const fn slot(name: &'static str, words: u8, returns: Returns, is_plain: bool) -> Slot {
    Slot {
        name,
        words,
        returns,
        is_plain,
    }
}

/// The byte offset of a slot from the start of its table.
pub const fn slot_offset(index: usize) -> usize {
    size_of::<ApiTableVersion>() + index * size_of::<usize>()
}

impl ApiTableVersion {
    /// Whether the table that starts with this header has a slot at byte `offset`.
    pub const fn holds(&self, offset: usize) -> bool {
        // `minor_id` is the table's size in bytes.
        offset.saturating_add(size_of::<usize>()) <= self.minor_id as usize
    }
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use crate::*;

    #[test]
    fn the_lists_cover_their_tables() {
        assert_eq!((CORE_SLOTS.len(), AMD_EXT_SLOTS.len()), (125, 76));
        assert_eq!(slot_offset(CORE_SLOTS.len()), size_of::<CoreApiTable>());
        assert_eq!(slot_offset(AMD_EXT_SLOTS.len()), size_of::<AmdExtTable>());
        assert_eq!(
            slot_offset(IMAGE_EXT_SLOTS.len()),
            size_of::<ImageExtTable>()
        );
    }

    #[test]
    fn slots_match_their_signatures() {
        let shape = |slots: &[Slot], offset: usize| {
            let slot = slots[(offset - 16) / 8];
            (slot.name, slot.words, slot.returns)
        };
        assert_eq!(
            shape(CORE_SLOTS, offset_of!(CoreApiTable, hsa_queue_create_fn)),
            ("hsa_queue_create", 8, Returns::Status)
        );
        assert_eq!(
            shape(
                CORE_SLOTS,
                offset_of!(CoreApiTable, hsa_signal_wait_relaxed_fn)
            ),
            ("hsa_signal_wait_relaxed", 5, Returns::Integer)
        );
        assert_eq!(
            shape(
                CORE_SLOTS,
                offset_of!(CoreApiTable, hsa_signal_store_relaxed_fn)
            ),
            ("hsa_signal_store_relaxed", 2, Returns::Nothing)
        );
        assert_eq!(
            shape(
                AMD_EXT_SLOTS,
                offset_of!(AmdExtTable, hsa_amd_memory_async_copy_rect_fn)
            ),
            ("hsa_amd_memory_async_copy_rect", 10, Returns::Status)
        );
    }

    #[test]
    fn later_slots_lie_at_their_indices() {
        let name = |index: usize| next::MORE_AMD_EXT_SLOTS[index - AMD_EXT_SLOTS.len()].name;
        assert_eq!(
            name(next::COUNTED_QUEUE_ACQUIRE_SLOT),
            "hsa_amd_counted_queue_acquire"
        );
        assert_eq!(
            name(next::MEMORY_ASYNC_BATCH_COPY_SLOT),
            "hsa_amd_memory_async_batch_copy"
        );
        assert_eq!(name(next::QUEUE_CREATE_SLOT), "hsa_amd_queue_create");
    }

    #[test]
    fn a_short_table_holds_only_its_own_slots() {
        let rocm_5_7 = ApiTableVersion {
            major_id: 1,
            minor_id: 16 + 8 * 55,
            step_id: 0,
            reserved: 0,
        };
        assert!(rocm_5_7.holds(slot_offset(54)));
        assert!(!rocm_5_7.holds(slot_offset(55)));
    }
}
