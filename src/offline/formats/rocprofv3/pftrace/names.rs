//! The texts that a sequence of packets defines once, and then refers to by number.

use std::io;

use rustc_hash::FxHashMap;

use super::messages::Packet;
use crate::offline::formats::limits;

/// `SEQ_INCREMENTAL_STATE_CLEARED`.
const FORGETS_NAMES: u32 = 1;
/// What an entry of a map costs, beside its text.
const BYTES_PER_ENTRY: usize = 96;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Table {
    Categories,
    Names,
    /// Of annotations.
    Keys,
}

#[derive(Default)]
struct Sequence {
    texts: FxHashMap<(Table, u64), Box<[u8]>>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Names {
    sequences: FxHashMap<u32, Sequence>,
    bytes: usize,
}

impl Names {
    /// Takes the packet's definitions.
    pub(super) fn update(&mut self, packet: &mut Packet) -> io::Result<()> {
        if packet.sequence_flags & FORGETS_NAMES != 0
            && let Some(old) = self.sequences.remove(&packet.sequence)
        {
            self.bytes -= old.bytes;
        }
        let Some(interned) = packet.interned.take() else {
            return Ok(());
        };
        limits::check_room(self.sequences.len(), "sequences of packets")?;
        let sequence = self.sequences.entry(packet.sequence).or_default();
        for (table, entries) in [
            (Table::Categories, interned.categories),
            (Table::Names, interned.names),
            (Table::Keys, interned.annotation_names),
        ] {
            for mut entry in entries {
                // One byte more shows that it was too long.
                entry.text.truncate(match table {
                    Table::Names => limits::TEXT_BYTES + 1,
                    _ => limits::TRACK_NAME_BYTES,
                });
                let bytes = BYTES_PER_ENTRY + entry.text.len();
                sequence.bytes += bytes;
                self.bytes += bytes;
                sequence.texts.insert((table, entry.id), entry.text.into());
            }
        }
        limits::check_name_table(self.bytes)
    }

    pub(super) fn get(&self, sequence: u32, table: Table, id: u64) -> Option<&[u8]> {
        Some(self.sequences.get(&sequence)?.texts.get(&(table, id))?)
    }
}
