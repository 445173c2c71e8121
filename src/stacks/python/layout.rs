//! Where CPython keeps things, in bytes from the start of each structure.

/// How frames are found, and tied to the calls of the interpreter's loop on the C stack.
#[derive(Clone, Copy)]
pub(super) enum Chain {
    /// Each frame has a call, and a `CFrame`, of its own.
    CallForEach,
    /// The outermost frame of each call is marked, and each call has a `CFrame`.
    MarkedEntries,
    /// Each call puts a frame on the C stack. The thread has its innermost frame in its `CFrame`.
    EntryFramesUnderCFrame,
    /// The same, with that frame in the thread's state.
    EntryFrames,
}

pub(super) struct Layout {
    pub(super) minor_version: u64,
    pub(super) chain: Chain,
    /// In `PyThreadState`, or in `CFrame`, as the chain has it.
    pub(super) current_frame: u64,
    /// In `PyThreadState`, and in `CFrame`.
    pub(super) cframe: u64,
    pub(super) previous_cframe: u64,
    /// In a frame.
    pub(super) code: u64,
    pub(super) previous: u64,
    pub(super) instruction: u64,
    /// `is_entry` or `owner`.
    pub(super) entry_mark: u64,
    /// In a code object.
    pub(super) bytecode: u64,
    pub(super) name: u64,
    pub(super) file: u64,
    pub(super) line_table: u64,
    pub(super) first_line: u64,
    /// In a string.
    pub(super) ascii_text: u64,
    pub(super) other_text: u64,
}

/// In any object.
pub(super) const TYPE: u64 = 8;
/// In a string, and in bytes.
pub(super) const LENGTH: u64 = 16;
pub(super) const STRING_STATE: u64 = 32;
pub(super) const BYTES_DATA: u64 = 32;
/// In a code object.
pub(super) const FLAGS_IN_3_10: u64 = 36;

const V3_10: Layout = Layout {
    minor_version: 10,
    chain: Chain::CallForEach,
    current_frame: 24,
    cframe: 48,
    previous_cframe: 8,
    code: 32,
    previous: 24,
    instruction: 96,
    entry_mark: 0,
    bytecode: 0,
    name: 112,
    file: 104,
    line_table: 120,
    first_line: 40,
    ascii_text: 48,
    other_text: 72,
};

const V3_11: Layout = Layout {
    minor_version: 11,
    chain: Chain::MarkedEntries,
    current_frame: 8,
    cframe: 56,
    previous_cframe: 16,
    previous: 48,
    instruction: 56,
    entry_mark: 68,
    bytecode: 184,
    name: 120,
    file: 112,
    line_table: 136,
    first_line: 72,
    ..V3_10
};

const V3_12: Layout = Layout {
    minor_version: 12,
    chain: Chain::EntryFramesUnderCFrame,
    current_frame: 0,
    code: 0,
    previous: 8,
    entry_mark: 70,
    bytecode: 192,
    first_line: 68,
    ascii_text: 40,
    other_text: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    minor_version: 13,
    chain: Chain::EntryFrames,
    current_frame: 72,
    bytecode: 200,
    ..V3_12
};

const V3_14: Layout = Layout {
    minor_version: 14,
    entry_mark: 74,
    bytecode: 208,
    ..V3_13
};

pub(super) static LAYOUTS: [Layout; 5] = [V3_10, V3_11, V3_12, V3_13, V3_14];
