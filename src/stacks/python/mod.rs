//! A thread's Python frames, read without the GIL and without calling Python.
//!
//! A thread's own frames stand still while it is in a call of ours, and keep their code alive.
//! Another thread's may change under the reader, so all that is read is checked.

mod layout;
mod lines;

use super::memory::Memory;
use crate::spool::record::MAX_FRAMES;
use crate::spool::stacks::FrameSource;
use layout::{BYTES_DATA, Chain, FLAGS_IN_3_10, LAYOUTS, LENGTH, Layout, STRING_STATE, TYPE};

/// Longer names and paths are cut.
const MAX_CHARACTERS: u64 = 1024;
const MAX_LINE_TABLE_BYTES: u64 = 16 << 20;
/// A frame with this owner or a later one only marks a call of the interpreter's loop.
const OWNED_BY_C_STACK: u8 = 3;
/// `CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR`.
const CAN_YIELD: u64 = 0x2a0;
/// From 3.14 on, the low bits of a reference are flags.
const REFERENCE_FLAGS: u64 = 3;

#[derive(Clone, Copy)]
pub(crate) struct PythonFrame {
    /// Equal for the same instruction of the same code, and else not.
    pub(crate) key: u64,
    /// An address on the C stack, in the call of the interpreter's loop that runs the frame.
    pub(crate) anchor: u64,
    code: u64,
    /// Of its instruction, in bytes.
    offset: i64,
}

/// A CPython whose layout is known.
#[derive(Clone, Copy)]
pub(crate) struct Interpreter {
    layout: &'static Layout,
    /// The address of `PyCode_Type`.
    code_type: u64,
}

/// Folds a word into a hash. All bits of both count, as no collision is checked for.
#[inline(always)]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl Interpreter {
    pub(crate) fn new(minor_version: u64, code_type: u64) -> Option<Self> {
        let layout = LAYOUTS
            .iter()
            .find(|it| it.minor_version == minor_version)?;
        Some(Self { layout, code_type })
    }

    /// Adds the frames of the thread with this `PyThreadState`, the innermost first. `None` if they
    /// make no sense, or end early: a generator's frame loses its caller when it yields.
    #[inline]
    pub(crate) fn walk(
        self,
        state: u64,
        memory: &impl Memory,
        frames: &mut Vec<PythonFrame>,
    ) -> Option<()> {
        let layout = self.layout;
        let word = |base: u64, offset| memory.read::<u64>(base.wrapping_add(offset));
        let mut cframe = match layout.chain {
            Chain::EntryFrames => 0,
            _ => word(state, layout.cframe)?,
        };
        let mut frame = match layout.chain {
            Chain::CallForEach | Chain::EntryFrames => word(state, layout.current_frame)?,
            _ => word(cframe, layout.current_frame)?,
        };
        let mut anchored = 0;
        // Entry frames count too, so that a circle of them ends.
        for _ in 0..2 * MAX_FRAMES {
            if frame == 0 {
                let is_whole = match layout.chain {
                    Chain::CallForEach => match frames.last() {
                        Some(outermost) => word(outermost.code, FLAGS_IN_3_10)? & CAN_YIELD == 0,
                        None => true,
                    },
                    Chain::MarkedEntries => cframe == 0 || word(cframe, layout.current_frame)? == 0,
                    _ => anchored == frames.len(),
                };
                return is_whole.then_some(());
            }
            let mark = memory.read::<u8>(frame.wrapping_add(layout.entry_mark))?;
            match layout.chain {
                Chain::CallForEach | Chain::MarkedEntries => {
                    frames.push(self.frame_at(frame, cframe, memory)?);
                    let is_entry = matches!(layout.chain, Chain::CallForEach) || mark != 0;
                    if is_entry && cframe != 0 {
                        cframe = word(cframe, layout.previous_cframe)?;
                    }
                }
                _ if mark >= OWNED_BY_C_STACK => {
                    frames[anchored..]
                        .iter_mut()
                        .for_each(|it| it.anchor = frame);
                    anchored = frames.len();
                }
                _ => frames.push(self.frame_at(frame, u64::MAX, memory)?),
            }
            frame = word(frame, layout.previous)?;
        }
        Some(())
    }

    #[inline(always)]
    fn frame_at(self, frame: u64, anchor: u64, memory: &impl Memory) -> Option<PythonFrame> {
        let layout = self.layout;
        let word = |base: u64, offset| memory.read::<u64>(base.wrapping_add(offset));
        let code = word(frame, layout.code)? & !REFERENCE_FLAGS;
        if code == 0 || word(code, TYPE)? != self.code_type {
            return None;
        }
        let instruction = word(frame, layout.instruction)?;
        let offset = match layout.chain {
            Chain::CallForEach => 2 * i64::from(instruction as i32),
            _ => instruction
                .wrapping_sub(code + layout.bytecode)
                .cast_signed(),
        };
        Some(PythonFrame {
            key: mix(self.fingerprint(code, memory)?, offset.cast_unsigned()),
            anchor,
            code,
            offset,
        })
    }

    /// New code often gets the addresses of code that was freed, so some of its content counts too.
    #[inline(always)]
    fn fingerprint(self, code: u64, memory: &impl Memory) -> Option<u64> {
        let layout = self.layout;
        // The last bytes of an object's data, or of its header if the data is short. In a string
        // that is not ASCII they are earlier ones.
        let ending = |field: u64, data: u64| {
            let object: u64 = memory.read(code + field)?;
            let end = object
                .wrapping_add(data)
                .wrapping_add(memory.read(object.wrapping_add(LENGTH))?);
            let [early, late]: [u64; 2] = memory.read(end.wrapping_sub(16))?;
            Some(mix(object ^ early.rotate_left(32), late))
        };
        let first_line: u32 = memory.read(code + layout.first_line)?;
        let texts = ending(layout.name, layout.ascii_text)?
            ^ ending(layout.file, layout.ascii_text)?.rotate_left(21)
            ^ ending(layout.line_table, BYTES_DATA)?.rotate_left(42);
        Some(mix(texts.wrapping_add(first_line.into()), code))
    }

    /// The frame's function and line. `None` if it has no line, and so is in no traceback.
    pub(super) fn describe(
        self,
        frame: &PythonFrame,
        memory: &impl Memory,
    ) -> Option<(FrameSource, u32)> {
        let layout = self.layout;
        let field = |offset| memory.read::<u64>(frame.code + offset);
        let table = field(layout.line_table)?;
        let length = memory
            .read::<u64>(table.checked_add(LENGTH)?)?
            .min(MAX_LINE_TABLE_BYTES);
        let table = memory.bytes(table + BYTES_DATA, length as usize)?;
        let distance = match layout.chain {
            _ if frame.offset < 0 => 0,
            Chain::CallForEach => lines::from_pairs(&table, frame.offset)?,
            _ => lines::from_locations(&table, frame.offset)?,
        };
        let first_line: i32 = memory.read(frame.code + layout.first_line)?;
        let source = FrameSource::PythonFunction {
            name: self.text(field(layout.name)?, memory)?,
            file: self.text(field(layout.file)?, memory)?,
        };
        Some((source, (i64::from(first_line) + distance).try_into().ok()?))
    }

    fn text(self, string: u64, memory: &impl Memory) -> Option<String> {
        const COMPACT: u8 = 1 << 5;
        const ASCII: u8 = 1 << 6;
        let state: u8 = memory.read(string.checked_add(STRING_STATE)?)?;
        let width = usize::from(state >> 2 & 7);
        // Only a subclass of `str` keeps its text elsewhere.
        if state & COMPACT == 0 || ![1, 2, 4].contains(&width) {
            return Some("?".into());
        }
        let start = match state & ASCII {
            0 => self.layout.other_text,
            _ => self.layout.ascii_text,
        };
        let length = memory.read::<u64>(string + LENGTH)?.min(MAX_CHARACTERS);
        let bytes = memory.bytes(string + start, length as usize * width)?;
        let character = |bytes: &[u8]| {
            let point = bytes
                .iter()
                .rfold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(bytes.chunks(width).map(character).collect())
    }
}
