//! Gives the calling thread's stack a number. A stack that the thread has had before takes no lock.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Mutex, Once};

use rustc_hash::FxHashMap;

use super::OwnPython;
use super::walks::{Slot, Walks};
use crate::capture::lock;
use crate::spool::Spool;
use crate::spool::record::{Frame, StackId};
use crate::stacks::memory::{Checked, Memory, StackCopy, Unchecked};
use crate::stacks::python::{PythonFrame, mix};
use crate::stacks::{ModuleRole, NativeFrame, Registers, StackReader};
use crate::sys;
use crate::sys::library::LoadCounts;

const OWN_FOLDER: &str = "/proc/self";
/// A thread that remembers more than this, about 4 MiB, starts anew.
const MAX_REMEMBERED: usize = 100_000;
/// So much is copied of a stack whose end is not known, such as a fiber's.
const FOREIGN_STACK_BYTES: usize = 64 << 10;

/// What one thread remembers.
struct Remembered {
    /// It holds for this spool, until a library is unloaded.
    validity: (u32, u64),
    bounds: Range<u64>,
    walks: Walks<Vec<NativeFrame>>,
    /// By the hash of a walk's number and the Python frames.
    stacks: FxHashMap<u64, Option<StackId>>,
    python_frames: Vec<PythonFrame>,
}

impl Remembered {
    #[cold]
    fn new(validity: (u32, u64), bounds: Option<Range<u64>>) -> Self {
        let bounds = bounds.or_else(sys::stack_bounds).unwrap_or_default();
        Self {
            validity,
            walks: Walks::new(bounds.clone()),
            bounds,
            stacks: FxHashMap::default(),
            python_frames: Vec::new(),
        }
    }

    fn is_full(&self) -> bool {
        self.walks.slot_count + self.stacks.len() > MAX_REMEMBERED
    }
}

thread_local! {
    static REMEMBERED: RefCell<Option<Remembered>> = const { RefCell::new(None) };
}

/// What the threads share.
struct Table {
    reader: StackReader,
    loads: LoadCounts,
    /// By the stack around it, and its innermost frame.
    stacks: FxHashMap<(Option<StackId>, Frame), StackId>,
}

pub(crate) struct CallStacks {
    spool: Arc<Spool>,
    python: Option<OwnPython>,
    table: Mutex<Table>,
    /// What a stack is shown as once the spool's table is full.
    no_room: StackId,
    warned_of_no_room: Once,
}

impl CallStacks {
    pub(crate) fn new(spool: &Arc<Spool>, python: Option<OwnPython>) -> Option<Self> {
        let make = || {
            let reader = StackReader::new(Arc::clone(spool), OWN_FOLDER.into())?;
            Some(Self {
                spool: Arc::clone(spool),
                python,
                no_room: spool.add_stack(None, reader.no_room)?,
                warned_of_no_room: Once::new(),
                table: Mutex::new(Table {
                    reader,
                    loads: LoadCounts::default(),
                    stacks: FxHashMap::default(),
                }),
            })
        };
        let stacks = make();
        if stacks.is_none() {
            sys::say("calls have no stacks, as the spool has no room for them");
        }
        stacks
    }

    /// `None` if it has no frame of the program's.
    #[inline(never)]
    pub(crate) fn here(&self) -> Option<StackId> {
        // In a forked child, the locks may belong to a thread that is not there.
        if !self.spool.is_accepting() {
            return None;
        }
        let (ip, sp, bp);
        // SAFETY: it only reads registers.
        unsafe {
            std::arch::asm!(
                "mov rax, rbp", "mov rcx, rsp", "lea rdx, [rip]",
                out("rax") bp, out("rcx") sp, out("rdx") ip,
                options(nomem, nostack, preserves_flags),
            );
        }
        let registers = Registers { ip, sp, bp };
        let in_memory =
            |cell: &RefCell<_>| Some(self.stack_at(&registers, &mut *cell.try_borrow_mut().ok()?));
        // A thread's last destructors make calls too, and so may a signal handler.
        let stack = (REMEMBERED.try_with(in_memory).ok().flatten())
            .unwrap_or_else(|| self.stack_at(&registers, &mut None));
        // This frame must stand until the walk is over.
        std::hint::black_box(&registers);
        stack
    }

    #[inline(always)]
    fn stack_at(&self, registers: &Registers, kept: &mut Option<Remembered>) -> Option<StackId> {
        let loads = LoadCounts::now();
        let validity = (self.spool.id(), loads.unloaded);
        let thread = match kept {
            Some(thread) if thread.validity == validity && !thread.is_full() => thread,
            _ => {
                let bounds = kept.take().map(|old| old.bounds);
                kept.insert(Remembered::new(validity, bounds))
            }
        };
        let memory = self
            .python
            .map(|python| python.walk(&mut thread.python_frames));
        let python_frames = memory
            .as_ref()
            .map(|memory| (&thread.python_frames[..], memory));
        if !thread.bounds.contains(&registers.sp) {
            return self.intern(&self.unwind_foreign(*registers, loads), python_frames);
        }
        // SAFETY: each slot lies between this stack pointer and the end of this thread's stack.
        let read = |address| unsafe { (address as *const u64).read_volatile() };
        let walk = (thread.walks.find(registers.sp, registers.bp, read)).unwrap_or_else(|fork| {
            let (frames, slots) = self.unwind_own(*registers, &thread.bounds, loads);
            thread.walks.add(fork, slots, frames)
        });
        let keys = thread.python_frames.iter().map(|frame| frame.key);
        let hash = keys.fold(mix(1, !(walk as u64)), mix);
        *(thread.stacks.entry(hash))
            .or_insert_with(|| self.intern(thread.walks.result(walk), python_frames))
    }

    /// The program's frames, and where the stack has the return addresses of all.
    fn unwind(
        &self,
        registers: Registers,
        loads: LoadCounts,
        read_stack: impl FnMut(u64) -> Option<u64>,
    ) -> (Vec<NativeFrame>, Vec<u64>) {
        let mut table = lock(&self.table);
        if std::mem::replace(&mut table.loads, loads) != loads {
            table.reader.refresh_modules();
        }
        let (mut frames, _) = table.reader.unwind(registers, read_stack, None::<&Checked>);
        let return_slots = frames
            .iter()
            .map(|frame| frame.top.wrapping_sub(8))
            .collect();
        // An embedder's own frames are in our module too, but beyond the runtime's.
        let own_module = frames.first().map(|frame| frame.module);
        let inside = frames
            .iter()
            .take_while(|it| Some(it.module) == own_module)
            .count();
        let is_the_calls =
            |it: &&NativeFrame| matches!(it.role, ModuleRole::Runtime | ModuleRole::ToolLibrary);
        let in_call = inside + frames[inside..].iter().take_while(is_the_calls).count();
        (frames.split_off(in_call), return_slots)
    }

    /// Also gives the words of the stack that the frames depend on.
    #[cold]
    fn unwind_own(
        &self,
        registers: Registers,
        bounds: &Range<u64>,
        loads: LoadCounts,
    ) -> (Vec<NativeFrame>, Vec<Slot>) {
        let mut slots = Vec::new();
        let (frames, return_slots) = self.unwind(registers, loads, |address| {
            let is_valid = (registers.sp..bounds.end - 7).contains(&address) && address % 8 == 0;
            // SAFETY: it lies in the part of this thread's stack that is in use.
            let value = is_valid.then(|| unsafe { (address as *const u64).read_volatile() })?;
            slots.push(Slot { address, value });
            Some(value)
        });
        // The others are saved registers that no frame is found by.
        slots.retain(|slot| bounds.contains(&slot.value) || return_slots.contains(&slot.address));
        (frames, slots)
    }

    #[cold]
    fn unwind_foreign(&self, registers: Registers, loads: LoadCounts) -> Vec<NativeFrame> {
        let memory = Checked::open(OWN_FOLDER);
        let bytes = memory.map_or(Vec::new(), |it| it.up_to(registers.sp, FOREIGN_STACK_BYTES));
        let copy = StackCopy {
            start: registers.sp,
            bytes: &bytes,
        };
        self.unwind(registers, loads, |address| copy.read(address))
            .0
    }

    #[cold]
    fn intern(
        &self,
        native: &[NativeFrame],
        python_frames: Option<(&[PythonFrame], &Unchecked)>,
    ) -> Option<StackId> {
        let Table { reader, stacks, .. } = &mut *lock(&self.table);
        let python = (self.python.zip(python_frames))
            .map(|(python, (frames, memory))| (python.interpreter, frames, memory));
        let mut stack = None;
        for frame in reader.join(native, python).into_iter().rev() {
            let known = stacks.get(&(stack, frame)).copied();
            let Some(inner) = known.or_else(|| self.spool.add_stack(stack, frame)) else {
                self.warned_of_no_room.call_once(|| {
                    sys::say("the table of stacks is full, so new ones show as (too many stacks)");
                });
                return Some(self.no_room);
            };
            stacks.insert((stack, frame), inner);
            stack = Some(inner);
        }
        stack
    }
}
