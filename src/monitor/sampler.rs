//! Makes stacks of what the launcher can read of another process's threads.

use std::sync::{Arc, Once};

use super::perf::StackSample;
use crate::spool::Spool;
use crate::spool::record::{Frame, Observation};
use crate::spool::stacks::FrameSource;
use crate::spool::watch::{Observer, Slot};
use crate::stacks::memory::{Checked, Memory, Snapshot, StackCopy};
use crate::stacks::python::{Interpreter, PythonFrame};
use crate::stacks::{NativeFrame, Registers, StackReader};
use crate::sys;
use crate::sys::clock::boottime;

/// Python frames that are read later than this may not be those around a sample's native frames.
const MAX_DELAY_NANOS: u64 = 300_000;
/// Reading a process's mappings holds up its own changes to them.
const REFRESH_NANOS: u64 = 100_000_000;
const BLOCKED_STACK_BYTES: usize = 128 << 10;
/// Another thread's frames may change while they are read.
const PYTHON_TRIES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub(super) tid: u32,
    pub(super) slot: Slot,
}

pub(super) struct Sampler {
    spool: Arc<Spool>,
    memory: Checked,
    reader: StackReader,
    next_refresh: u64,
}

impl Sampler {
    /// If the process cannot be sampled, the user is told once.
    pub(super) fn new(spool: &Arc<Spool>, pid: u32) -> Option<Self> {
        static WARNED: Once = Once::new();
        let folder = format!("/proc/{pid}");
        let warn = |error: &_| {
            let message =
                format!("process {pid} gets no CPU samples, as its memory cannot be read: {error}");
            WARNED.call_once(|| sys::say(&message));
        };
        Some(Self {
            memory: Checked::open(&folder).inspect_err(warn).ok()?,
            reader: StackReader::new(Arc::clone(spool), folder)?,
            spool: Arc::clone(spool),
            next_refresh: 0,
        })
    }

    fn interpreter(&self) -> Option<Interpreter> {
        let (version, code_type) = self.spool.python();
        Interpreter::new(version, code_type)
    }

    pub(super) fn has_python(&self) -> bool {
        self.interpreter().is_some()
    }

    pub(super) fn runs_python(&self, subject: Subject) -> bool {
        self.spool.python_state(subject.slot) != 0
    }

    /// Records a sample of a thread that runs. Without perf events, its native frames are not known.
    pub(super) fn running(
        &mut self,
        subject: Subject,
        sample: Option<&StackSample>,
        out: &mut Observer,
    ) {
        let now = boottime();
        let is_fresh = |sample: &&StackSample| now.saturating_sub(sample.time) <= MAX_DELAY_NANOS;
        let memory = Snapshot::of(&self.memory);
        let Some(python) = self.python_frames(subject, &memory) else {
            return out.count_lost(1);
        };
        let sample = sample.filter(|sample| python.is_empty() || is_fresh(sample));
        let native = sample.map_or(Vec::new(), |sample| {
            let stack = (sample.registers, &sample.stack[..]);
            unwind(&mut self.reader, &mut self.next_refresh, stack, &memory)
        });
        let python = self.interpreter().map(|it| (it, &python[..], &memory));
        let mut frames = self.reader.join(&native, python);
        if frames.is_empty() {
            frames.push(
                self.reader
                    .frame(&FrameSource::Remark("(running)".into()), 0),
            );
        }
        out.record(Observation::Sample {
            tid: subject.tid,
            time: sample.map_or(now, |sample| sample.time),
            frames: &frames,
        });
    }

    pub(super) fn blocked(&mut self, subject: Subject, registers: Registers) -> Option<Vec<Frame>> {
        let memory = Snapshot::of(&self.memory);
        let python = self.python_frames(subject, &memory)?;
        let stack = self.memory.up_to(registers.sp, BLOCKED_STACK_BYTES);
        let native = unwind(
            &mut self.reader,
            &mut self.next_refresh,
            (registers, &stack),
            &memory,
        );
        let python = self.interpreter().map(|it| (it, &python[..], &memory));
        Some(self.reader.join(&native, python)).filter(|frames| !frames.is_empty())
    }

    /// `None` if they changed each time that they were read.
    fn python_frames(&self, subject: Subject, memory: &Snapshot<'_>) -> Option<Vec<PythonFrame>> {
        let state = self.spool.python_state(subject.slot);
        let Some(interpreter) = self.interpreter().filter(|_| state != 0) else {
            return Some(Vec::new());
        };
        let bounds = self.spool.stack_bounds(subject.slot);
        let mut found = None;
        for _ in 0..PYTHON_TRIES {
            let mut frames = Vec::new();
            memory.forget();
            if interpreter.walk(state, memory, &mut frames).is_none() {
                continue;
            }
            // The state may have been freed, and given to another thread.
            if (frames.first()).is_some_and(|frame| bounds.contains(&frame.anchor)) {
                return Some(frames);
            }
            // A read during a return can look like that too, so it is only the last resort.
            found = Some(Vec::new());
        }
        found
    }
}

/// `stack` begins at the stack pointer.
fn unwind(
    reader: &mut StackReader,
    next_refresh: &mut u64,
    (registers, stack): (Registers, &[u8]),
    memory: &Snapshot<'_>,
) -> Vec<NativeFrame> {
    let stack = StackCopy {
        start: registers.sp,
        bytes: stack,
    };
    let (frames, is_known) = reader.unwind(registers, |at| stack.read(at), Some(memory));
    let now = boottime();
    if is_known || now < *next_refresh {
        return frames;
    }
    reader.refresh_modules();
    // A process with thousands of mappings, and with code in none, must not be read all the time.
    *next_refresh = now + REFRESH_NANOS.max(200 * (boottime() - now));
    reader
        .unwind(registers, |at| stack.read(at), Some(memory))
        .0
}
