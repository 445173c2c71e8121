//! Where each thread was when its trace ended.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::collectives::Participant;
use super::frames::{is_own, short_frame};
use super::names::{NameId, SliceKind, SliceNames};
use super::units::{shorten, time};
use crate::event::frame::FrameText;
use crate::event::track_table::TrackTable;
use crate::event::{Slice, Value, argument, category};

const MAX_OPEN: usize = 16;
const NAME_COLUMNS: usize = 70;

/// Its fields are keys of the JSON output.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ThreadAtEnd {
    pub rank: u32,
    pub tid: u32,
    /// Running, Blocked and so on.
    pub state: Option<String>,
    /// The ranges and calls that it was in, the outermost first.
    pub open: Vec<String>,
    /// Of its last sample or open call, if it has done nothing since.
    pub stack: Option<String>,
    /// `None` while it is in one.
    pub last_call: Option<String>,
    /// Since that call returned.
    pub silent_ns: u64,
}

impl ThreadAtEnd {
    /// As in "the thread was …".
    pub(super) fn place(&self) -> String {
        let frames = || {
            self.stack
                .iter()
                .flat_map(|stack| FrameText::all(stack))
                .filter(|it| !it.file.is_empty())
        };
        let frame = frames().find(|frame| is_own(*frame)).or(frames().next());
        let frame = frame.map(|frame| short_frame(&frame.to_string()).into_owned());
        let mut open = self.open.iter().rev().take(3);
        let call = self.last_call.is_none().then(|| open.next()).flatten();
        let inside = call.into_iter().chain(&frame).chain(open);
        let inside: Vec<_> = inside
            .map(|name| format!("in {}", shorten(name, NAME_COLUMNS)))
            .collect();
        let mut text = self
            .state
            .as_ref()
            .map_or(String::new(), |it| it.to_lowercase() + " ");
        text += &match inside.is_empty() {
            true => "outside any range or call".into(),
            false => inside.join(", "),
        };
        if let Some(call) = &self.last_call {
            text += &format!(
                ", {} after its last call, {}",
                time(self.silent_ns),
                shorten(call, NAME_COLUMNS)
            );
        }
        text
    }
}

#[derive(Default)]
struct Thread {
    /// The GPUs for which it has launched collectives.
    gpus: BTreeSet<u8>,
    /// By start.
    open: BTreeMap<u64, NameId>,
    /// When it ended.
    last_call: Option<(u64, NameId)>,
    /// When it was seen.
    stack: (u64, String),
}

#[derive(Clone, Copy, Default)]
pub(super) struct ProcessEnd {
    /// That of its last slice.
    pub time: u64,
    /// Its thread states show that it lived no longer.
    pub is_observed: bool,
    /// When the first of its waits for a GPU began that never returned.
    pub waits_since: Option<u64>,
}

#[derive(Default)]
pub(super) struct Whereabouts {
    /// By track.
    threads: FxHashMap<u32, Thread>,
    /// By process and tid: when its latest state ended, and which that is.
    states: FxHashMap<(usize, u64), (u64, NameId)>,
    ends: FxHashMap<usize, ProcessEnd>,
}

impl Whereabouts {
    /// Takes a slice that is not device work.
    pub fn add(
        &mut self,
        slice: &Slice<'_>,
        name: NameId,
        track: u32,
        table: &TrackTable,
        names: &SliceNames,
    ) {
        let known = table.get(track);
        let end = self.ends.entry(known.process).or_default();
        end.time = end.time.max(slice.end());
        if let Some(tid) = slice
            .arg(argument::TID)
            .and_then(Value::as_u64)
            .filter(|_| slice.category == category::THREAD_STATE)
        {
            end.is_observed = true;
            let latest = self
                .states
                .entry((known.process, tid))
                .or_insert((slice.end(), name));
            *latest = (slice.end(), name).max(*latest);
        }
        if known.thread_id().is_none() {
            return;
        }
        let thread = self.threads.entry(track).or_default();
        if slice.category == category::RCCL_API && slice.arg(argument::COLLECTIVE).is_some() {
            let gpu = slice.arg(argument::DEVICE).and_then(Value::as_u64);
            thread.gpus.extend(gpu.and_then(|it| u8::try_from(it).ok()));
        }
        let kind = names[name].kind;
        let is_open = slice.arg(argument::UNFINISHED).is_some();
        if is_open && thread.open.len() < MAX_OPEN {
            thread.open.insert(slice.start, name);
        }
        match kind {
            SliceKind::Call(call) if is_open && call.blocks() => {
                end.waits_since = Some(
                    end.waits_since
                        .map_or(slice.start, |it| it.min(slice.start)),
                );
            }
            SliceKind::Call(_) if !is_open => {
                thread.last_call = thread.last_call.max(Some((slice.end(), name)))
            }
            _ => {}
        }
        if (is_open || slice.category == category::CPU_SAMPLE)
            && slice.end() >= thread.stack.0
            && let Some(Value::Text(stack)) = slice.arg(argument::STACK)
        {
            thread.stack.0 = slice.end();
            stack.clone_into(&mut thread.stack.1);
        }
    }

    pub fn end_of(&self, process: usize) -> ProcessEnd {
        self.ends.get(&process).copied().unwrap_or_default()
    }

    /// Those that launched its collectives come first. RCCL's own are left out, and so are those of
    /// the process's other ranks.
    pub fn threads_of(
        &self,
        participant: Participant,
        table: &TrackTable,
        names: &SliceNames,
    ) -> Vec<ThreadAtEnd> {
        let Participant {
            process, rank, gpu, ..
        } = participant;
        let serves_it = |thread: &Thread| thread.gpus.iter().any(|&it| Some(it.into()) == gpu);
        let own = &table.processes[process];
        let end = self.end_of(process).time;
        let children = table
            .find(own.track)
            .map_or(&[][..], |known| &known.children);
        let mut threads: Vec<_> = (children.iter())
            .filter_map(|&track| Some((table.get(track).thread_id()?, self.threads.get(&track)?)))
            .filter(|(_, thread)| thread.last_call.is_some() || !thread.open.is_empty())
            .filter(|(_, thread)| thread.gpus.is_empty() || serves_it(thread))
            .collect();
        threads.sort_by_key(|&(tid, thread)| (!serves_it(thread), tid != own.details.pid, tid));
        let describe = |(tid, thread): (u32, &Thread)| {
            let last_call = thread.last_call.filter(|_| {
                !thread
                    .open
                    .values()
                    .any(|&it| matches!(names[it].kind, SliceKind::Call(_)))
            });
            let returned = thread.last_call.map_or(0, |call| call.0);
            let (seen, stack) = &thread.stack;
            ThreadAtEnd {
                rank,
                tid,
                state: self
                    .states
                    .get(&(process, tid.into()))
                    .map(|state| names.text(state.1)),
                open: thread.open.values().map(|&name| names.text(name)).collect(),
                stack: Some(stack.clone()).filter(|_| *seen > returned),
                last_call: last_call.map(|call| names.text(call.1)),
                silent_ns: last_call.map_or(0, |call| end - call.0),
            }
        };
        threads.into_iter().map(describe).collect()
    }
}
