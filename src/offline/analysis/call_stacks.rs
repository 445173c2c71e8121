//! The stacks of a trace's calls, work and samples, numbered.

use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::frames::is_own;
use super::names::{FUNCTIONS, LINES, NameId, Side, SliceNames};
use crate::event::frame::FrameText;
use crate::event::{Slice, Value, argument};

const MAX_SAMPLED_STACKS: usize = 1 << 20;
/// For each of the two tables.
const MAX_BYTES: usize = 128 << 20;
/// Pairs of a stack and the name of its work.
const MAX_ORIGINS: usize = 1 << 18;

/// The stack of a call or its work. Zero is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CallStackId(pub u16);

/// Pieces of device work, and their time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct WorkTotal {
    pub count: u64,
    pub total_ns: u64,
}

impl WorkTotal {
    pub fn of_one(total_ns: u64) -> Self {
        Self { count: 1, total_ns }
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }
}

/// Stacks are numbered from 1.
#[derive(Default)]
struct Table {
    by_hash: FxHashMap<u64, usize>,
    /// The outermost first. A frame with a line has two names, so that lines add up to functions.
    chains: Vec<Box<[NameId]>>,
    bytes: usize,
    overflowed: bool,
}

impl Table {
    fn number(&mut self, stack: &str, most: usize, names: &mut SliceNames) -> Option<usize> {
        let hash = FxBuildHasher.hash_one(stack);
        if let Some(&number) = self.by_hash.get(&hash) {
            return Some(number);
        }
        if self.chains.len() == most || self.bytes > MAX_BYTES {
            self.overflowed = true;
            return None;
        }
        let chain = chain_of(stack, names);
        self.bytes += size_of_val(&*chain);
        self.chains.push(chain);
        self.by_hash.insert(hash, self.chains.len());
        Some(self.chains.len())
    }

    fn chain(&self, number: usize) -> &[NameId] {
        self.chains
            .get(number.wrapping_sub(1))
            .map_or(&[], |chain| chain)
    }
}

fn chain_of(stack: &str, names: &mut SliceNames) -> Box<[NameId]> {
    let frames: Vec<_> = FrameText::all(stack)
        .filter(|it| !it.file.is_empty())
        .collect();
    let is_native_library = |frame: &FrameText<'_>| frame.line.is_none() && !is_own(*frame);
    // Under Python, libraries have dozens of frames that mean nothing to the user, but for the
    // one that the innermost line has called.
    let has_python = frames.iter().any(|frame| frame.file.ends_with(".py"));
    let called = frames
        .iter()
        .take_while(|frame| is_native_library(frame))
        .count();
    let mut chain = Vec::new();
    for (index, &frame) in frames.iter().enumerate().rev() {
        if has_python && is_native_library(&frame) && index + 1 != called {
            continue;
        }
        let function = FrameText {
            function: if frame.has_symbol() {
                frame.function
            } else {
                "(no symbol)"
            },
            line: None,
            ..frame
        };
        chain.push(names.id(Side::Stack, FUNCTIONS, &function.to_string()));
        chain.extend(
            frame
                .line
                .map(|_| names.id(Side::Stack, LINES, &frame.to_string())),
        );
    }
    chain.dedup();
    chain.into()
}

fn stack_of<'a>(slice: &Slice<'a>) -> Option<&'a str> {
    match slice.arg(argument::STACK)? {
        Value::Text(stack) => Some(stack),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct CallStacks {
    calls: Table,
    /// Of `calls`.
    texts: Vec<Rc<str>>,
    samples: Table,
    /// The device work that has a stack.
    pub work: FxHashMap<(CallStackId, NameId), WorkTotal>,
}

impl CallStacks {
    #[inline]
    pub fn of_call(&mut self, slice: &Slice<'_>, names: &mut SliceNames) -> CallStackId {
        let number = stack_of(slice).and_then(|stack| {
            let number = self.calls.number(stack, u16::MAX.into(), names)?;
            if number > self.texts.len() {
                self.calls.bytes += stack.len();
                self.texts.push(stack.into());
            }
            Some(number as u16)
        });
        CallStackId(number.unwrap_or(0))
    }

    #[inline]
    pub fn add_work(&mut self, slice: &Slice<'_>, name: NameId, names: &mut SliceNames) {
        let stack = self.of_call(slice, names);
        if stack.0 == 0 {
            return;
        }
        if self.work.len() < MAX_ORIGINS || self.work.contains_key(&(stack, name)) {
            self.work
                .entry((stack, name))
                .or_default()
                .add(WorkTotal::of_one(slice.duration));
        } else {
            self.calls.overflowed = true;
        }
    }

    /// Zero if it has none.
    pub fn of_sample(&mut self, slice: &Slice<'_>, names: &mut SliceNames) -> usize {
        let number = |stack| self.samples.number(stack, MAX_SAMPLED_STACKS, names);
        stack_of(slice).and_then(number).unwrap_or(0)
    }

    pub fn call_chain(&self, stack: CallStackId) -> &[NameId] {
        self.calls.chain(stack.0.into())
    }

    pub fn sample_chain(&self, number: usize) -> &[NameId] {
        self.samples.chain(number)
    }

    pub fn text(&self, stack: CallStackId) -> Option<&str> {
        self.texts
            .get(usize::from(stack.0).wrapping_sub(1))
            .map(|text| &**text)
    }

    pub fn overflowed(&self) -> bool {
        self.calls.overflowed || self.samples.overflowed
    }
}
