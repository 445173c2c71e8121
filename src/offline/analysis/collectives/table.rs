//! The collectives by kind and size.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::offline::collectives::{Part, Role, Roster, Series, bus_bytes};

/// Further sizes share a row for each kind.
const MAX_ROWS: usize = 10_000;

/// Its fields are keys of the JSON output.
#[derive(Debug, Default, Serialize)]
pub(crate) struct CollectiveRow {
    pub collective: String,
    pub bytes: Option<u64>,
    pub ranks: Option<u32>,
    pub count: u64,
    /// On the usual rank.
    pub total_ns: u64,
    /// The rest is about these, which were found on each rank in the trace.
    pub matched: u64,
    pub moving_ns: Option<u64>,
    pub waiting_ns: Option<u64>,
    pub bus_bytes_per_second: Option<f64>,
}

/// The kind, the bytes and the ranks.
type RowKey = (Box<str>, Option<u64>, Option<u32>);

#[derive(Default)]
pub(super) struct Table {
    rows: FxHashMap<RowKey, CollectiveRow>,
}

/// Of kernels that are sorted by length: the one that waited as long as the usual rank. The
/// shortest is of the last rank to come, which did not wait at all.
pub(super) fn usual_waiter(kernels: &[Part]) -> &Part {
    &kernels[kernels.len() / 2]
}

impl Table {
    fn add(&mut self, roster: &Roster, kind: &str, kernels: &[Part]) -> &mut CollectiveRow {
        let mut key = (
            kind.into(),
            Some(kernels[0].bytes),
            roster.communicator(&kernels[0]).ranks,
        );
        if self.rows.len() >= MAX_ROWS && !self.rows.contains_key(&key) {
            (key.1, key.2) = (None, None);
        }
        let row = self.rows.entry(key).or_default();
        row.count += 1;
        row.total_ns = row
            .total_ns
            .saturating_add(usual_waiter(kernels).duration());
        row
    }

    /// The shortest kernel comes first.
    pub fn add_matched(&mut self, roster: &Roster, kernels: &[Part]) {
        let kind = match kernels[0].series {
            Series::Collective(_) => roster.text(kernels[0].kinds),
            Series::Transfer { .. } => "SendRecv",
        };
        let moving = kernels[0].duration();
        let waiting = usual_waiter(kernels).duration() - moving;
        let row = self.add(roster, kind, kernels);
        row.matched += 1;
        row.moving_ns = Some(moving.saturating_add(row.moving_ns.unwrap_or(0)));
        row.waiting_ns = Some(waiting.saturating_add(row.waiting_ns.unwrap_or(0)));
    }

    pub fn add_unmatched(&mut self, roster: &Roster, parts: &[Part]) {
        let mut kernels: Vec<_> = parts.iter().copied().filter(Part::is_kernel).collect();
        kernels.sort_by_key(Part::duration);
        let are_one = kernels
            .iter()
            .all(|it| it.role == Role::Kernel && !roster.communicator(it).is_unmatched);
        for same in kernels.chunk_by(|_, _| are_one) {
            self.add(roster, roster.text(same[0].kinds), same);
        }
    }

    /// The one with the most time first.
    pub fn rows(self) -> Vec<CollectiveRow> {
        let finish = |((kind, bytes, ranks), row): (RowKey, CollectiveRow)| {
            let speed = || {
                let seconds = row.moving_ns.filter(|&it| it > 0)? as f64 / 1e9;
                Some(bus_bytes(&kind, bytes?, ranks)? * row.matched as f64 / seconds)
            };
            CollectiveRow {
                bus_bytes_per_second: speed(),
                collective: kind.into(),
                bytes,
                ranks,
                ..row
            }
        };
        let mut rows: Vec<_> = self.rows.into_iter().map(finish).collect();
        rows.sort_by_cached_key(|row| {
            (
                Reverse(row.total_ns),
                row.collective.clone(),
                row.bytes,
                row.ranks,
            )
        });
        rows
    }
}
