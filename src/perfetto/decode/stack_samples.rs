//! Perfetto's samples, as the instants that they were written from.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::strings::{BYTES_PER_ENTRY, Strings};
use super::{Fault, Result, limits};
use crate::event::frame::FrameText;
use crate::event::{Argument, Event, Sink, Slice, TrackId, argument, category};
use crate::perfetto::wire::{FieldValue, take_field};
use crate::perfetto::{MAX_SAMPLE_BYTES, field};

const UNDEFINED: Fault =
    Fault::Corrupt("a sample uses a thread, stack or frame that was not defined");

struct Frame {
    function: u64,
    /// The encoder gives a mapping the number of its path.
    file: u64,
    line: Option<u32>,
}

/// The state that the samples of one group share. Each list is numbered from 1, with no gaps.
#[derive(Default)]
pub(super) struct StackSamples {
    functions: Strings,
    files: Strings,
    frames: Vec<Frame>,
    stacks: Vec<Box<[u64]>>,
    /// By pid and tid.
    pub(super) threads: FxHashMap<(u32, u32), TrackId>,
}

/// The values of the fields with this number.
fn numbers(mut message: &[u8], wanted: u32) -> Result<Vec<u64>> {
    let mut values = Vec::new();
    while !message.is_empty() {
        match take_field(&mut message)? {
            (number, FieldValue::Varint(value)) if number == wanted => values.push(value),
            _ => {}
        }
    }
    Ok(values)
}

fn number(message: &[u8], wanted: u32) -> Result<u64> {
    numbers(message, wanted)?.pop().ok_or(UNDEFINED)
}

fn numbered<T>(list: &[T], iid: u64) -> Result<&T> {
    list.get(iid.wrapping_sub(1) as usize).ok_or(UNDEFINED)
}

impl StackSamples {
    /// Takes an entry of this list of `InternedData`. Returns the memory that it takes.
    pub(super) fn define(&mut self, list: u32, entry: &[u8]) -> Result<usize> {
        match list {
            field::interned::FUNCTION_NAMES => self.functions.define(entry),
            field::interned::MAPPING_PATHS => self.files.define(entry),
            field::interned::FRAMES => {
                self.frames.push(Frame {
                    function: number(entry, field::frame::FUNCTION_IID)?,
                    file: number(entry, field::frame::MAPPING_IID)?,
                    line: numbers(entry, field::frame::LINE)?
                        .pop()
                        .map(|line| line as u32),
                });
                Ok(BYTES_PER_ENTRY)
            }
            field::interned::CALLSTACKS => {
                let frames = numbers(entry, field::callstack::FRAME_IID)?;
                let bytes = size_of_val(&*frames) + BYTES_PER_ENTRY;
                self.stacks.push(frames.into());
                Ok(bytes)
            }
            _ => Ok(0),
        }
    }

    fn text(&self, stack: u64) -> Result<String> {
        let mut text = String::new();
        for (index, &frame) in numbered(&self.stacks, stack)?.iter().rev().enumerate() {
            let &Frame {
                function,
                file,
                line,
            } = numbered(&self.frames, frame)?;
            let frame = FrameText {
                function: self.functions.get(function)?,
                file: self.files.get(file)?,
                line,
            };
            let separator = if index == 0 { "" } else { "\n" };
            if write!(text, "{separator}{frame}").is_err() || text.len() > MAX_SAMPLE_BYTES {
                return Err(limits::exceeded("a sample's stack", MAX_SAMPLE_BYTES));
            }
        }
        Ok(text)
    }

    pub(super) fn deliver(&self, time: u64, sample: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let pid = number(sample, field::perf_sample::PID)? as u32;
        let tid = number(sample, field::perf_sample::TID)? as u32;
        let stack = self.text(number(sample, field::perf_sample::CALLSTACK_IID)?)?;
        Ok(sink.event(Event::Instant(&Slice {
            track: *self.threads.get(&(pid, tid)).ok_or(UNDEFINED)?,
            lane: 0,
            category: category::CPU_SAMPLE,
            name: FrameText::innermost_function(&stack),
            start: time,
            duration: 0,
            args: &[Argument::new(argument::STACK, &stack)],
            flow_out: None,
            flow_in: None,
        }))?)
    }
}
