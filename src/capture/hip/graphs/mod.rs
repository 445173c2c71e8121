//! Follows the calls that make, change and launch graphs.

mod executables;
mod notes;
mod parameters;
mod read;

use std::sync::{Mutex, MutexGuard};

use executables::Executables;
pub(super) use executables::has_timed_kept_packets;
use notes::Notes;
use parameters::NodeParameters;
pub(super) use parameters::{KernelParameters, at};
use read::{GraphFunctions, Reader};

use super::Hip;
use super::arguments::Arguments;
use super::functions::Function;
use super::graph_signatures::GraphEffect;
use super::results::{Failure, Results};
use super::thread_state::{PER_THREAD_STREAM, ThreadState};
use crate::capture::graphs::Graph;
use crate::capture::lock;
use crate::sys::library::Library;

const TOPOLOGY_CHANGED: u32 = 2;

pub(super) struct Graphs {
    functions: Option<GraphFunctions>,
    /// HIP 6 keeps a graph's packets, and with them the signals that timed its last replay.
    keeps_signals: bool,
    notes: Mutex<Notes>,
    executables: Mutex<Executables>,
}

impl Graphs {
    pub(super) fn new(library: &Library, major_version: Option<u32>) -> Self {
        Self {
            functions: GraphFunctions::new(library),
            keeps_signals: major_version == Some(6),
            notes: Mutex::default(),
            executables: Mutex::default(),
        }
    }
}

impl Hip {
    /// `None` in a forked child, which may have inherited the lock.
    fn executables(&self) -> Option<MutexGuard<'_, Executables>> {
        (self.session.is_open()).then(|| lock(&self.graphs.executables))
    }

    /// Use it only as a call ends that has not failed. Then HIP has just confirmed the handles, and
    /// our own calls leave its last error as it is.
    fn read_graphs<T>(
        &self,
        state: &ThreadState,
        read: impl FnOnce(&mut Reader<'_>) -> Option<T>,
    ) -> Option<T> {
        let can_read = self.results.as_ref().is_some_and(Results::are_known);
        let functions =
            (self.graphs.functions.as_ref()).filter(|_| can_read && self.session.is_open())?;
        let notes = &mut *lock(&self.graphs.notes);
        state.as_ours(|| read(&mut Reader::new(self, functions, notes)))
    }

    /// Call this before HIP frees the handle: another thread may get its address at once.
    pub(super) fn before_graph_change(&self, effect: GraphEffect, arguments: Arguments) {
        match effect {
            GraphEffect::DestroysGraph if self.session.is_open() => {
                lock(&self.graphs.notes).forget_graph(arguments.word_at(0));
            }
            GraphEffect::DestroysExecutable => {
                if let Some(mut executables) = self.executables() {
                    executables.remove(arguments.word_at(0));
                }
            }
            _ => {}
        }
    }

    #[inline(never)]
    pub(super) fn after_graph_change(
        &self,
        state: &ThreadState,
        effect: GraphEffect,
        arguments: Arguments,
        failure: Option<Failure>,
    ) -> Option<()> {
        // Most of these calls take a handle, or where to store one, and then a second handle.
        let [first, second, third] = [0, 8, 16].map(|offset| arguments.word_at(offset));
        // SAFETY: HIP has stored a handle there.
        let made = || unsafe { (first as *const u64).as_ref().copied() };
        let read = |graph| self.read_graphs(state, |reader| reader.graph(graph));
        let change = |change: &mut dyn FnMut(&mut Graph) -> Option<bool>| {
            self.executables()?.change(first, change)
        };
        match effect {
            GraphEffect::Updates if failure.is_some() => {
                // HIP compares the sizes first. Past that, it stops at the first node that differs.
                // SAFETY: they are null, or where HIP has stored the node and the reason.
                let outcome = unsafe {
                    let reason = (arguments.word_at(32) as *const u32).as_ref();
                    (third as *const u64).as_ref().zip(reason)
                };
                let is_untouched = outcome.is_none_or(|it| it == (&0, &TOPOLOGY_CHANGED));
                change(&mut |_| is_untouched.then_some(false))
            }
            _ if failure.is_some() => None,
            GraphEffect::Instantiates => {
                let graph = read(third);
                self.note_executable(made()?, graph.as_ref());
                self.executables()?.add(made()?, graph);
                Some(())
            }
            GraphEffect::Updates => {
                let mut new = read(second);
                change(&mut |graph| graph.update(new.take()?))
            }
            GraphEffect::SetsExecutableNode(parameters) => {
                match parameters.read(self, state, arguments) {
                    NodeParameters::Work(work) => change(&mut |graph| graph.set_work(second, work)),
                    NodeParameters::Child(child) => {
                        let mut new = read(child);
                        change(&mut |graph| graph.update_child(second, new.take()?))
                    }
                }
            }
            GraphEffect::EnablesNode => {
                change(&mut |graph| graph.set_enabled(second, third as u32 != 0))
            }
            GraphEffect::AddsNode(parameters) => {
                let parameters = parameters.read(self, state, arguments);
                self.read_graphs(state, |reader| {
                    reader.note_added(third, made()?, parameters)
                })
            }
            GraphEffect::SetsNode(parameters) => {
                let parameters = parameters.read(self, state, arguments);
                self.read_graphs(state, |reader| reader.note_changed(first, parameters))
            }
            GraphEffect::Clones => {
                self.read_graphs(state, |reader| reader.note_clone(third, made()?))
            }
            GraphEffect::DestroysGraph | GraphEffect::DestroysExecutable => None,
        }
    }

    /// Call this as a call ends that can be captured, and has not failed. If its stream is being
    /// captured, it notes what the new node is, and the ranges around it.
    #[inline(never)]
    pub(super) fn note_if_captured(
        &self,
        state: &ThreadState,
        function: &Function,
        arguments: Arguments,
    ) -> bool {
        // The default stream cannot be captured, and asking about it can fail.
        let stream = (arguments.stream(function)).filter(|&stream| stream >= PER_THREAD_STREAM);
        let noted = stream.and_then(|stream| {
            let work = || parameters::of_captured_call(self, state, function, arguments);
            self.read_graphs(state, |reader| reader.note_captured(stream, work))
        });
        noted.is_some()
    }
}
