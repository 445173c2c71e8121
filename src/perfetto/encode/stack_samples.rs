//! CPU samples as Perfetto's own, of which its UI draws flame graphs.

use rustc_hash::FxHashMap;

use super::BOOTTIME_CLOCK;
use super::interner::{ENTRY_BYTES, Interner};
use crate::event::frame::FrameText;
use crate::event::{Slice, Value, argument, category};
use crate::perfetto::wire::{Short, Wire};
use crate::perfetto::{MAX_SAMPLE_BYTES, field};

const USER_MODE: u64 = 2;

/// The stack of an instant that has no more to it than a sample can hold.
pub(super) fn stack_of<'a>(instant: &Slice<'a>) -> Option<&'a str> {
    let ([arg], category::CPU_SAMPLE) = (instant.args, instant.category) else {
        return None;
    };
    let (argument::STACK, Value::Text(stack)) = (arg.key, arg.value) else {
        return None;
    };
    let is_plain = instant.lane == 0 && instant.flow_in.or(instant.flow_out).is_none();
    let is_named_so = instant.name == FrameText::innermost_function(stack);
    (is_plain && is_named_so && stack.len() <= MAX_SAMPLE_BYTES).then_some(stack)
}

/// The state that the samples of one group share.
pub(super) struct StackSamples {
    functions: Interner,
    /// Each has a mapping with its number.
    files: Interner,
    mapping_count: u64,
    frames: FxHashMap<(u64, u64, Option<u32>), u64>,
    stacks: FxHashMap<Box<[u64]>, u64>,
    stack_bytes: usize,
}

impl Default for StackSamples {
    fn default() -> Self {
        Self {
            functions: Interner::new(field::interned::FUNCTION_NAMES),
            files: Interner::new(field::interned::MAPPING_PATHS),
            mapping_count: 0,
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
            stack_bytes: 0,
        }
    }
}

impl StackSamples {
    /// What it takes in memory.
    pub(super) fn bytes(&self) -> usize {
        self.functions.bytes()
            + self.files.bytes()
            + self.frames.len() * ENTRY_BYTES
            + self.stack_bytes
    }

    fn frame_id(&mut self, frame: FrameText<'_>, definitions: &mut Vec<u8>) -> u64 {
        let function = self.functions.id(frame.function, definitions);
        let file = self.files.id(frame.file, definitions);
        if file > self.mapping_count {
            self.mapping_count = file;
            definitions.message(field::interned::MAPPINGS, |out| {
                out.uint(field::mapping::IID, file);
                out.uint(field::mapping::PATH_IID, file);
            });
        }
        let next = self.frames.len() as u64 + 1;
        *self
            .frames
            .entry((function, file, frame.line))
            .or_insert_with(|| {
                definitions.message(field::interned::FRAMES, |out| {
                    out.uint(field::frame::IID, next);
                    out.uint(field::frame::FUNCTION_IID, function);
                    out.uint(field::frame::MAPPING_IID, file);
                    out.uint(field::frame::ADDRESS, frame.line.unwrap_or(0).into());
                    if let Some(line) = frame.line {
                        out.uint(field::frame::LINE, line.into());
                    }
                });
                next
            })
    }

    fn stack_id(&mut self, stack: &str, definitions: &mut Vec<u8>) -> u64 {
        let outermost_first = FrameText::all(stack).rev();
        let frames = outermost_first
            .map(|frame| self.frame_id(frame, definitions))
            .collect();
        let next = self.stacks.len() as u64 + 1;
        *self.stacks.entry(frames).or_insert_with_key(|frames| {
            self.stack_bytes += size_of_val(&**frames) + ENTRY_BYTES;
            definitions.message(field::interned::CALLSTACKS, |out| {
                out.uint(field::callstack::IID, next);
                frames
                    .iter()
                    .for_each(|&frame| out.uint(field::callstack::FRAME_IID, frame));
            });
            next
        })
    }

    /// The time is not on the delta clock, so a reader that passes over samples keeps its times.
    pub(super) fn write(
        &mut self,
        (time, stack): (u64, &str),
        (pid, tid): (u32, u32),
        sequence: Short,
        packets: &mut impl Wire,
    ) {
        let mut definitions = Vec::new();
        let stack = self.stack_id(stack, &mut definitions);
        packets.message(field::trace::PACKET, |packet| {
            packet.uint(field::packet::TIMESTAMP, time);
            packet.short(sequence);
            if !definitions.is_empty() {
                packet.bytes(field::packet::INTERNED_DATA, &definitions);
            }
            packet.uint(field::packet::CLOCK_ID, BOOTTIME_CLOCK);
            packet.message(field::packet::PERF_SAMPLE, |sample| {
                sample.uint(field::perf_sample::CPU, 0);
                sample.uint(field::perf_sample::PID, pid.into());
                sample.uint(field::perf_sample::TID, tid.into());
                sample.uint(field::perf_sample::CALLSTACK_IID, stack);
                sample.uint(field::perf_sample::CPU_MODE, USER_MODE);
            });
        });
    }
}
