//! Finds the same collective on every rank. The parts are sorted on disk, so memory grows only with
//! the ranks and their communicators.

mod operation;
mod part;

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::sort::{Sortable, Sorter};
use crate::event::{Slice, Value, argument, category, name};
pub(super) use operation::bus_bytes;
use operation::{ALL_TO_ALL, Operation, Place, needs_all_ranks};
use part::Unnumbered;
pub(super) use part::{Part, Role, Series, TextId};

const RUN_BYTES: usize = if cfg!(test) { 4 << 10 } else { 4 << 20 };
/// Past these, slices are left out.
const MAX_MEMBERS: usize = 1 << 20;
const MAX_TEXTS: usize = 1024;
const MAX_TEXT_BYTES: usize = 256;

pub(super) struct Communicator {
    pub hash: u64,
    pub ranks: Option<u32>,
    /// Indices into the members: those of its ranks that the trace has.
    pub members: Vec<u32>,
    /// Its kernels have no sequence numbers, so the nth on each rank are taken for the same.
    pub is_matched_by_order: bool,
    /// That order differs among its ranks.
    pub is_unmatched: bool,
}

/// One rank of one communicator.
pub(super) struct Member {
    pub communicator: u32,
    pub rank: Option<u32>,
    pub process: usize,
    pub gpu: Option<u32>,
    /// When it last launched something that has no sequence number, and was not captured.
    pub last_unnumbered: Option<u64>,
    /// It has put an operation into a graph. RCCL reports no replay of that.
    pub has_captured: bool,
}

/// Who takes part, and the texts that the parts refer to.
#[derive(Default)]
pub(super) struct Roster {
    pub communicators: Vec<Communicator>,
    pub members: Vec<Member>,
    texts: Vec<Box<str>>,
    pub overflowed: bool,
}

impl Roster {
    pub fn text(&self, id: TextId) -> &str {
        &self.texts[usize::from(id)]
    }

    pub fn member(&self, part: &Part) -> &Member {
        &self.members[part.member as usize]
    }

    pub fn communicator(&self, part: &Part) -> &Communicator {
        &self.communicators[part.communicator as usize]
    }

    /// Whether none of these kernels can end before all have begun.
    pub fn needs_all_ranks(&self, kernel: &Part) -> bool {
        matches!(kernel.series, Series::Collective(kind) if needs_all_ranks(self.text(kind)))
    }

    fn text_id(&mut self, text: &str) -> Option<TextId> {
        let known = self.texts.iter().position(|it| **it == *text);
        if known.is_none() && self.texts.len() < MAX_TEXTS && text.len() <= MAX_TEXT_BYTES {
            self.texts.push(text.into());
            return Some(self.texts.len() as TextId - 1);
        }
        self.overflowed |= known.is_none();
        known.map(|index| index as TextId)
    }
}

pub(super) struct Collectives {
    pub roster: Roster,
    communicator_ids: FxHashMap<u64, u32>,
    /// By communicator, process, and rank or else GPU.
    member_ids: FxHashMap<(u32, usize, Option<u32>), u32>,
    numbered: Sorter<Part>,
    unnumbered: Sorter<Unnumbered>,
}

impl Default for Collectives {
    fn default() -> Self {
        Self {
            roster: Roster::default(),
            communicator_ids: FxHashMap::default(),
            member_ids: FxHashMap::default(),
            numbered: Sorter::new(RUN_BYTES),
            unnumbered: Sorter::new(RUN_BYTES),
        }
    }
}

impl Collectives {
    pub fn is_empty(&self) -> bool {
        self.roster.members.is_empty()
    }

    /// Takes a kernel on this GPU, or a slice of RCCL's on the host. Others are passed over.
    pub fn add(&mut self, slice: &Slice<'_>, process: usize, gpu: Option<u32>) -> io::Result<()> {
        let is_kernel = slice.category == category::KERNEL_DISPATCH;
        if !is_kernel && slice.category != category::RCCL_API {
            return Ok(());
        }
        let named_gpu = || slice.arg(argument::DEVICE)?.as_u64()?.try_into().ok();
        let member =
            Place::of(slice).and_then(|it| self.member(&it, process, gpu.or_else(named_gpu)));
        let Some((member, operation)) = member.zip(Operation::of(slice)) else {
            return Ok(());
        };
        let Some(part) = self.part(slice, &operation, member, is_kernel) else {
            return Ok(());
        };
        let known = &mut self.roster.members[member as usize];
        match operation.sequence {
            Some(_) => return self.numbered.push(part),
            None if is_kernel => return self.unnumbered.push(Unnumbered(part)),
            None if slice.arg(argument::CAPTURED).is_some() => known.has_captured = true,
            None => known.last_unnumbered = known.last_unnumbered.max(Some(slice.start)),
        }
        Ok(())
    }

    fn member(&mut self, place: &Place, process: usize, gpu: Option<u32>) -> Option<u32> {
        let Roster {
            communicators,
            members,
            overflowed,
            ..
        } = &mut self.roster;
        if members.len() == MAX_MEMBERS {
            *overflowed = true;
            return None;
        }
        let communicator = *self
            .communicator_ids
            .entry(place.communicator)
            .or_insert_with(|| {
                communicators.push(Communicator {
                    hash: place.communicator,
                    ranks: place.ranks,
                    members: Vec::new(),
                    is_matched_by_order: false,
                    is_unmatched: false,
                });
                communicators.len() as u32 - 1
            });
        let key = (communicator, process, place.rank.or(gpu));
        let member = *self.member_ids.entry(key).or_insert_with(|| {
            communicators[communicator as usize]
                .members
                .push(members.len() as u32);
            members.push(Member {
                communicator,
                rank: place.rank,
                process,
                gpu,
                last_unnumbered: None,
                has_captured: false,
            });
            members.len() as u32 - 1
        });
        Some(member)
    }

    fn part(
        &mut self,
        slice: &Slice<'_>,
        operation: &Operation<'_>,
        member: u32,
        is_kernel: bool,
    ) -> Option<Part> {
        let kind = operation.first_kind();
        let known = &mut self.roster.members[member as usize];
        let (communicator, rank) = (known.communicator, known.rank);
        let series = match (kind, rank.zip(operation.peer)) {
            (name::SEND, Some((from, to))) | (name::RECV, Some((to, from))) => {
                Series::Transfer { from, to }
            }
            _ => Series::Collective(self.roster.text_id(kind)?),
        };
        let is_one_transfer =
            matches!(series, Series::Transfer { .. }) && slice.arg(argument::OPERATIONS).is_none();
        Some(Part {
            communicator,
            series,
            sequence: operation.sequence.unwrap_or(0),
            member,
            role: match (is_kernel, kind) {
                (false, _) if slice.arg(argument::SHARES_KERNEL) == Some(Value::Bool(true)) => {
                    Role::Added
                }
                (false, _) => Role::Launched,
                (true, name::SEND | name::RECV) if !is_one_transfer => Role::LoneKernel,
                (true, _) => Role::Kernel,
            },
            start: slice.start,
            end: slice.end(),
            kinds: self.roster.text_id(operation.kinds)?,
            datatype: self.roster.text_id(operation.datatype)?,
            bytes: operation.bytes,
        })
    }

    /// Numbers each member's kernels in their order, and notes where the ranks' orders differ.
    fn number_by_order(&mut self) -> io::Result<()> {
        let mut kernels = std::mem::replace(&mut self.unnumbered, Sorter::new(0)).finish()?;
        // By member: how many it has had, and a hash of their kinds.
        let mut histories = vec![(0, 0); self.roster.members.len()];
        while let Some(Unnumbered(mut kernel)) = kernels.next()? {
            let is_transfer = matches!(kernel.series, Series::Transfer { .. });
            if is_transfer || kernel.role == Role::LoneKernel {
                // No sequence number is this large.
                (kernel.role, kernel.sequence) = (Role::LoneKernel, u64::MAX - self.numbered.len());
            } else {
                let (count, hash) = &mut histories[kernel.member as usize];
                // Each rank may send an amount of its own in an all-to-all.
                let is_same_size = self.roster.text(kernel.kinds) != ALL_TO_ALL;
                *hash = FxBuildHasher.hash_one((
                    *hash,
                    kernel.kinds,
                    is_same_size.then_some(kernel.bytes),
                ));
                kernel.sequence = std::mem::replace(count, *count + 1);
                self.roster.communicators[kernel.communicator as usize].is_matched_by_order = true;
            }
            self.numbered.push(kernel)?;
        }
        for communicator in &mut self.roster.communicators {
            let history = |&member: &u32| histories[member as usize];
            let first = communicator.members.first().map(history);
            communicator.is_unmatched = communicator
                .members
                .iter()
                .any(|it| Some(history(it)) != first);
        }
        Ok(())
    }

    /// Visits the parts of each collective, by communicator, series and sequence number.
    pub fn visit(
        mut self,
        mut visit: impl FnMut(&Roster, &[Part]) -> io::Result<()>,
    ) -> io::Result<Roster> {
        self.number_by_order()?;
        let mut sorted = self.numbered.finish()?;
        let mut parts = Vec::new();
        while let Some(first) = sorted.next()? {
            parts.clear();
            parts.push(first);
            // A rank has one slice and one kernel in it, unless the file was made up.
            let most = 2 * self.roster.communicator(&first).members.len();
            while let Some(part) = sorted.next_with_key(&first.key())? {
                if parts.len() < most {
                    parts.push(part);
                }
            }
            visit(&self.roster, &parts)?;
        }
        Ok(self.roster)
    }
}

/// The kernels of one collective, the shortest first, if each of its ranks in the trace has one.
pub(super) fn matched_kernels(roster: &Roster, parts: &[Part]) -> Option<Vec<Part>> {
    let communicator = roster.communicator(parts.first()?);
    let expected = match parts[0].series {
        Series::Collective(_) => communicator.members.len().max(2),
        Series::Transfer { .. } => 2,
    };
    let mut kernels: Vec<_> = parts
        .iter()
        .copied()
        .filter(|it| it.role == Role::Kernel)
        .collect();
    kernels.sort_by_key(Part::duration);
    (kernels.len() == expected && !communicator.is_unmatched).then_some(kernels)
}
