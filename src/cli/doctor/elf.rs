//! What an ELF file tells the dynamic loader. The doctor itself loads no runtime.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol, ReadCache, elf};
use rustc_hash::FxHashSet;

pub(super) struct Elf {
    /// A static program has none.
    pub(super) loader: Option<PathBuf>,
    pub(super) soname: Option<String>,
    symbols: FxHashSet<String>,
}

type Parsed<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<File>>;

impl Elf {
    /// `None` unless it is a sound 64-bit, little-endian ELF file.
    pub(super) fn read(path: &Path) -> Option<Self> {
        // A library may take gigabytes, so only the parts in use are read.
        let data = ReadCache::new(File::open(path).ok()?);
        let file = Parsed::parse(&data).ok()?;
        let mut segments = file.elf_program_headers().iter();
        let loader = segments.find_map(|segment| segment.interpreter(LittleEndian, &data).ok()?);
        let symbols = file
            .dynamic_symbols()
            .filter_map(|symbol| Some(symbol.name().ok()?.into()));
        Some(Self {
            loader: loader.map(|path| OsStr::from_bytes(path).into()),
            soname: soname(&file),
            symbols: symbols.collect(),
        })
    }

    /// Whether it defines or uses this dynamic symbol.
    pub(super) fn names(&self, symbol: &str) -> bool {
        self.symbols.contains(symbol)
    }
}

fn soname(file: &Parsed<'_>) -> Option<String> {
    let sections = file.elf_section_table();
    let (entries, strings) = sections.dynamic(LittleEndian, file.data()).ok()??;
    let strings = sections.strings(LittleEndian, file.data(), strings).ok()?;
    let entry = entries
        .iter()
        .find(|entry| entry.tag32(LittleEndian) == Some(elf::DT_SONAME))?;
    let name = strings.get(entry.val32(LittleEndian)?).ok()?;
    Some(String::from_utf8_lossy(name).into())
}
