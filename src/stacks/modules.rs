//! The programs and libraries in a process, with the tables that unwind their frames.
//!
//! The tables are copied through the kernel, so nothing faults if a library is unloaded meanwhile.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, Unwinder};
use object::elf::{FileHeader64, PF_X, PT_GNU_EH_FRAME, PT_LOAD, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, pod};

use super::memory::{Checked, Memory};
use crate::spool::stacks::FrameSource;
use crate::sys::FileStamp;
use crate::sys::library::file_name;
use crate::sys::maps::Mapping;

/// The frames of a library with larger tables end a stack.
const MAX_TABLE_BYTES: u64 = 128 << 20;
/// So much of a library's start has its headers and its build ID.
const HEAD_BYTES: usize = 1024;
const VDSO: &[u8] = b"[vdso]";
const DELETED: &[u8] = b" (deleted)";

/// What a module's frames mean to a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModuleRole {
    ToolLibrary,
    /// HIP, HSA, or what passes their calls on to a tool.
    Runtime,
    /// CPython, with what it calls foreign functions through.
    Interpreter,
    Other,
}

impl ModuleRole {
    fn of(path: &[u8]) -> Self {
        let name = String::from_utf8_lossy(file_name(path));
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_built_in = String::from_utf8_lossy(path).contains("/lib-dynload/");
        if starts(&["librocfetto"]) {
            Self::ToolLibrary
        } else if starts(&[
            "libamdhip64",
            "libhsa-runtime64",
            "libroctracer",
            "librocprofiler",
        ]) {
            Self::Runtime
        } else if is_built_in || name == "python" || starts(&["python3", "libpython3", "libffi"]) {
            Self::Interpreter
        } else {
            Self::Other
        }
    }
}

fn source_of(mapping: &Mapping) -> FrameSource {
    let path = mapping.path.as_bytes();
    // A file that has taken the path of a deleted one has other symbols.
    let is_there = path != VDSO && !path.ends_with(DELETED);
    let metadata = is_there.then(|| fs::metadata(&mapping.path).ok()).flatten();
    FrameSource::Binary {
        path: OsStr::from_bytes(path.strip_suffix(DELETED).unwrap_or(path)).into(),
        stamp: metadata.as_ref().map(FileStamp::of),
    }
}

/// One executable mapping of a program or library.
pub(super) struct Module {
    mapping: Mapping,
    /// What the loader has added to the addresses in its file.
    pub(super) bias: u64,
    pub(super) role: ModuleRole,
    pub(super) source: FrameSource,
    head_address: u64,
    head: Vec<u8>,
}

impl Module {
    pub(super) fn holds(&self, address: u64) -> bool {
        self.mapping.addresses.contains(&address)
    }

    /// False once it has been unloaded.
    pub(super) fn is_still_in(&self, memory: &impl Memory) -> bool {
        memory.bytes(self.head_address, HEAD_BYTES).as_ref() == Some(&self.head)
    }
}

pub(super) struct Modules {
    /// The process's, under `/proc`.
    folder: String,
    mappings: Vec<Mapping>,
    /// Those that a stack has led into.
    loaded: Vec<Module>,
    pub(super) unwinder: UnwinderX86_64<Arc<[u8]>>,
}

impl Modules {
    pub(super) fn new(folder: String) -> Self {
        Self {
            folder,
            mappings: Vec::new(),
            loaded: Vec::new(),
            unwinder: UnwinderX86_64::new(),
        }
    }

    /// Learns what the process has mapped now, and forgets the modules that are gone.
    pub(super) fn refresh(&mut self) {
        self.mappings = Mapping::all_in(&self.folder).unwrap_or_default();
        let is_module = |path: &[u8]| path.starts_with(b"/") || path == VDSO;
        self.mappings.retain(|it| is_module(it.path.as_bytes()));
        let memory = Checked::open(&self.folder).ok();
        self.loaded.retain(|module| {
            let is_there = self.mappings.contains(&module.mapping)
                && memory.as_ref().is_some_and(|it| module.is_still_in(it));
            if !is_there {
                self.unwinder.remove_module(module.mapping.addresses.start);
            }
            is_there
        });
    }

    /// The module whose code has this address.
    pub(super) fn find(&mut self, address: u64) -> Option<&Module> {
        let known = self.loaded.iter().position(|module| module.holds(address));
        if known.is_none() {
            let module = self.load(address)?;
            self.loaded.push(module);
        }
        self.loaded.get(known.unwrap_or(self.loaded.len() - 1))
    }

    fn load(&mut self, address: u64) -> Option<Module> {
        let mut mappings = self.mappings.iter();
        let mapping = mappings.find(|it| it.is_executable && it.addresses.contains(&address))?;
        let is_start = |it: &&Mapping| {
            (it.offset, it.inode) == (0, mapping.inode)
                && it.path == mapping.path
                && it.addresses.start <= address
        };
        let head_address = self.mappings.iter().rfind(is_start)?.addresses.start;
        let memory = Checked::open(&self.folder).ok()?;
        let head = memory.bytes(head_address, HEAD_BYTES)?;
        let header = FileHeader64::<LE>::parse(&*head).ok()?;
        let count = usize::from(header.e_phnum(LE));
        let table = head_address.checked_add(header.e_phoff(LE))?;
        let table = memory.bytes(table, count * size_of::<ProgramHeader64<LE>>())?;
        let (segments, _) = pod::slice_from_bytes::<ProgramHeader64<LE>>(&table, count).ok()?;

        let offset = address - mapping.addresses.start + mapping.offset;
        let code = segments.iter().find(|it| {
            (it.p_type(LE), it.p_flags(LE) & PF_X) == (PT_LOAD, PF_X)
                && offset.wrapping_sub(it.p_offset(LE)) < it.p_filesz(LE)
        })?;
        let bias =
            address.wrapping_sub((offset - code.p_offset(LE)).wrapping_add(code.p_vaddr(LE)));
        let tables = unwind_tables(segments, bias, &memory).unwrap_or_default();
        let addresses = mapping.addresses.clone();
        (self.unwinder).add_module(framehop::Module::new(
            String::new(),
            addresses,
            bias,
            tables,
        ));
        Some(Module {
            bias,
            role: ModuleRole::of(mapping.path.as_bytes()),
            source: source_of(mapping),
            head_address,
            head,
            mapping: mapping.clone(),
        })
    }
}

fn unwind_tables(
    segments: &[ProgramHeader64<LE>],
    bias: u64,
    memory: &Checked,
) -> Option<ExplicitModuleSectionInfo<Arc<[u8]>>> {
    let extent =
        |it: &ProgramHeader64<LE>| it.p_vaddr(LE)..it.p_vaddr(LE).saturating_add(it.p_filesz(LE));
    let of_type = |kind| {
        segments
            .iter()
            .filter(move |it| it.p_type(LE) == kind)
            .map(extent)
    };
    let copy = |range: &Range<u64>| {
        let length = Some(range.end - range.start).filter(|&it| it <= MAX_TABLE_BYTES)?;
        let bytes = memory.bytes(bias.wrapping_add(range.start), length as usize)?;
        Some(Arc::from(bytes))
    };
    let index = of_type(PT_GNU_EH_FRAME).next()?;
    // Every linker has the index point to the table with four bytes, counted from themselves.
    let pointer = index.start.checked_add(4)?;
    let distance: i32 = memory.read(bias.wrapping_add(pointer))?;
    let start = pointer.wrapping_add_signed(distance.into());
    let table = start..of_type(PT_LOAD).find(|it| it.contains(&start))?.end;
    Some(ExplicitModuleSectionInfo {
        eh_frame: Some(copy(&table)?),
        eh_frame_svma: Some(table),
        eh_frame_hdr: Some(copy(&index)?),
        eh_frame_hdr_svma: Some(index),
        ..ExplicitModuleSectionInfo::default()
    })
}
