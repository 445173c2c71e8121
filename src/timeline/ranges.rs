//! Ranges that one thread may start and another end. Their two records come in either order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::host_slice::{HostSlice, SliceEnd};
use super::tracks::TrackKey;
use super::{Common, Emit, EventOutput};
use crate::spool::record::{Names, RawLabel, StoredLabel};

/// What the halves of ranges may take. Past that, the one with the lowest id is closed.
const MAX_BYTES: usize = 2 << 20;

#[derive(Serialize, Deserialize)]
enum Half {
    Start(HostSlice, StoredLabel),
    End(u64, StoredLabel),
}

impl Half {
    fn bytes(&self) -> usize {
        let (Self::Start(_, label) | Self::End(_, label)) = self;
        size_of::<Self>() + label.heap_bytes()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ranges {
    halves: BTreeMap<u64, Half>,
    bytes: usize,
}

impl Ranges {
    pub(super) fn start<N: Names, E: Emit>(
        &mut self,
        id: u64,
        slice: HostSlice,
        label: RawLabel<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        self.add(id, Half::Start(slice, label.store()), common, out);
    }

    pub(super) fn end<N: Names, E: Emit>(
        &mut self,
        id: u64,
        time: u64,
        label: RawLabel<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        self.add(id, Half::End(time, label.store()), common, out);
    }

    fn add<N: Names, E: Emit>(
        &mut self,
        id: u64,
        half: Half,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let other = self.halves.remove(&id);
        self.bytes = self
            .bytes
            .saturating_sub(other.as_ref().map_or(0, Half::bytes));
        match (half, other) {
            (Half::Start(slice, label), Some(Half::End(end, args)))
            | (Half::End(end, args), Some(Half::Start(slice, label))) => {
                emit(
                    &slice,
                    &label,
                    end,
                    SliceEnd::WithArgs(args.raw()),
                    common,
                    out,
                );
            }
            (half, other) => {
                self.bytes += half.bytes();
                self.halves.insert(id, half);
                if let Some(other) = other {
                    give_up(&other, common.now, common, out);
                }
            }
        }
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.halves.pop_first()
        {
            self.bytes = self.bytes.saturating_sub(oldest.bytes());
            give_up(&oldest, common.now, common, out);
        }
    }

    pub(super) fn close_all<N: Names, E: Emit>(
        &mut self,
        now: u64,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        for half in std::mem::take(self).halves.into_values() {
            give_up(&half, now, common, out);
        }
    }
}

/// An end alone belongs to a range that began before the recording did.
fn give_up<N: Names, E: Emit>(
    half: &Half,
    now: u64,
    common: &mut Common,
    out: &mut EventOutput<'_, N, E>,
) {
    if let Half::Start(slice, label) = half {
        emit(slice, label, now, SliceEnd::Unfinished, common, out);
    }
}

fn emit<N: Names, E: Emit>(
    slice: &HostSlice,
    label: &StoredLabel,
    end: u64,
    ending: SliceEnd<'_>,
    common: &mut Common,
    out: &mut EventOutput<'_, N, E>,
) {
    let end = end.max(slice.start);
    if !matches!(ending, SliceEnd::Unfinished) {
        slice.returned(end, common);
    }
    let row = common.tracks.get(
        TrackKey::Ranges(label.raw().category(out.names).into()),
        out.sink,
    );
    let row = (row.id(), row.lanes.place(slice.start, end));
    slice.emit(row, end, label.raw(), ending, common, out);
}
