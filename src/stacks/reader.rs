//! Unwinds a thread's native frames, and puts its Python frames among them.

use std::sync::Arc;

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64};
use framehop::{FrameAddress, Unwinder};
use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::modules::{ModuleRole, Modules};
use super::python::{Interpreter, PythonFrame};
use crate::spool::Spool;
use crate::spool::record::{Frame, MAX_FRAMES};
use crate::spool::stacks::{FrameSource, SourceId};

/// The interpreter's frames count here, though they are left out later.
const MAX_NATIVE_FRAMES: usize = 2 * MAX_FRAMES;
const MAX_KNOWN_PYTHON_FRAMES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Registers {
    pub(crate) ip: u64,
    pub(crate) sp: u64,
    pub(crate) bp: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct NativeFrame {
    pub(crate) role: ModuleRole,
    /// Where its module is loaded, which tells that from others.
    pub(crate) module: u64,
    frame: Frame,
    /// Its part of the stack ends here, with its return address.
    pub(crate) top: u64,
}

/// Reads the stacks of one process.
pub(crate) struct StackReader {
    spool: Arc<Spool>,
    modules: Modules,
    rules: CacheX86_64,
    sources: FxHashMap<FrameSource, SourceId>,
    /// By their keys. `None` is a frame that Python would not show.
    python_frames: FxHashMap<u64, Option<Frame>>,
    /// It stands for whatever the spool's table has no room for.
    pub(crate) no_room: Frame,
    more_frames: Frame,
}

impl StackReader {
    /// `folder` is the process's, under `/proc`. `None` if the spool has no room for stacks.
    pub(crate) fn new(spool: Arc<Spool>, folder: String) -> Option<Self> {
        let remark = |text: &str| {
            Some(
                spool
                    .add_source(&FrameSource::Remark(text.into()))?
                    .frame(0),
            )
        };
        Some(Self {
            no_room: remark("(too many stacks)")?,
            more_frames: remark("(more frames)")?,
            spool,
            modules: Modules::new(folder),
            rules: CacheX86_64::new(),
            sources: FxHashMap::default(),
            python_frames: FxHashMap::default(),
        })
    }

    /// Call it after the process has loaded or unloaded a library.
    pub(crate) fn refresh_modules(&mut self) {
        self.modules.refresh();
    }

    pub(crate) fn frame(&mut self, source: &FrameSource, position: u64) -> Frame {
        let known = self.sources.get(source).copied().or_else(|| {
            let id = self.spool.add_source(source)?;
            self.sources.insert(source.clone(), id);
            Some(id)
        });
        known.map_or(self.no_room, |id| id.frame(position))
    }

    /// The frames, the innermost first, and whether all the code that they led into is known.
    ///
    /// With `memory`, it checks that each module is still where it was.
    pub(crate) fn unwind(
        &mut self,
        Registers { ip, sp, bp }: Registers,
        mut read_stack: impl FnMut(u64) -> Option<u64>,
        memory: Option<&impl Memory>,
    ) -> (Vec<NativeFrame>, bool) {
        let mut registers = UnwindRegsX86_64::new(ip, sp, bp);
        let mut next = Some(FrameAddress::from_instruction_pointer(ip));
        let mut frames = Vec::new();
        while let Some(address) = next.filter(|_| frames.len() < MAX_NATIVE_FRAMES) {
            let code = address.address_for_lookup();
            let module = self.modules.find(code);
            let Some(module) =
                module.filter(|it| memory.is_none_or(|memory| it.is_still_in(memory)))
            else {
                return (frames, false);
            };
            let (role, bias, source) = (module.role, module.bias, module.source.clone());
            let caller = self.modules.unwinder.unwind_frame(
                address,
                &mut registers,
                &mut self.rules,
                &mut |at| read_stack(at).ok_or(()),
            );
            next = caller
                .ok()
                .flatten()
                .and_then(FrameAddress::from_return_address);
            frames.push(NativeFrame {
                role,
                module: bias,
                frame: self.frame(&source, code.wrapping_sub(bias)),
                top: registers.sp(),
            });
        }
        (frames, true)
    }

    /// One stack of both kinds of frames, the innermost first, less ours and the interpreter's.
    pub(crate) fn join(
        &mut self,
        native: &[NativeFrame],
        python: Option<(Interpreter, &[PythonFrame], &impl Memory)>,
    ) -> Vec<Frame> {
        let mut anchored = Vec::new();
        if let Some((interpreter, frames, memory)) = python {
            let known =
                |it: &PythonFrame| Some((it.anchor, self.python_frame(interpreter, it, memory)?));
            anchored.extend(frames.iter().filter_map(known));
        }
        let mut anchored = anchored.into_iter().peekable();
        let mut stack = Vec::new();
        for frame in native {
            while let Some((_, inner)) = anchored.next_if(|&(anchor, _)| anchor < frame.top) {
                stack.push(inner);
            }
            match frame.role {
                ModuleRole::ToolLibrary => {}
                ModuleRole::Interpreter if python.is_some() => {}
                _ => stack.push(frame.frame),
            }
        }
        stack.extend(anchored.map(|(_, frame)| frame));
        if stack.len() >= MAX_FRAMES {
            stack.truncate(MAX_FRAMES - 1);
            stack.push(self.more_frames);
        }
        stack
    }

    fn python_frame(
        &mut self,
        interpreter: Interpreter,
        frame: &PythonFrame,
        memory: &impl Memory,
    ) -> Option<Frame> {
        if let Some(&known) = self.python_frames.get(&frame.key) {
            return known;
        }
        if self.python_frames.len() == MAX_KNOWN_PYTHON_FRAMES {
            self.python_frames.clear();
        }
        let described = interpreter.describe(frame, memory);
        let new = described.map(|(source, line)| self.frame(&source, line.into()));
        self.python_frames.insert(frame.key, new);
        new
    }
}
