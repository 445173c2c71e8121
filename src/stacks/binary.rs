//! The functions, files and lines of a program or library, from its file.
//!
//! The file is read and never mapped, as a build that overwrites it must not crash the process.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{EndianArcSlice, SectionId};
use object::elf::{STT_FUNC, STT_GNU_IFUNC};
use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{CompressionFormat, LittleEndian as LE, Object, ObjectSection, ReadCache};

use super::demangle::function_name;
use crate::sys::FileStamp;

const MAX_SYMBOL_BYTES: usize = 16 << 10;
/// What says which function and line an address has.
const DEBUG_SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

type Elf<'a> = ElfFile64<'a, LE, &'a ReadCache<File>>;
type DebugInfo = addr2line::Context<EndianArcSlice<gimli::LittleEndian>>;

struct Symbol {
    address: u64,
    bytes: u64,
    /// Where the file has its name. Those of a large library take a hundred megabytes.
    name_offset: u64,
}

/// A function at an address, which may be inlined into the next.
pub(super) struct Function {
    pub(super) name: Option<String>,
    pub(super) file_and_line: Option<(String, u32)>,
}

pub(super) struct Binary {
    path: PathBuf,
    stamp: FileStamp,
    /// By address.
    symbols: Vec<Symbol>,
    debug_info: Option<DebugInfo>,
}

/// `None` unless it is still the file that the process had loaded.
fn open(path: &Path, stamp: FileStamp) -> Option<File> {
    let is_same = |metadata| FileStamp::of(&metadata) == stamp;
    // What has taken the path could be a pipe, whose opening would wait.
    let file = path.metadata().is_ok_and(is_same).then(|| File::open(path));
    file?.ok().filter(|file| file.metadata().is_ok_and(is_same))
}

impl Binary {
    /// Its debug information is read if that fits into `room`, and is then taken from that.
    pub(super) fn read(path: &Path, stamp: FileStamp, room: &mut u64) -> Option<Self> {
        let file = ReadCache::new(open(path, stamp)?);
        let elf = Elf::parse(&file).ok()?;
        Some(Self {
            path: path.into(),
            stamp,
            symbols: symbols_of(&elf),
            debug_info: debug_info_of(&elf, room),
        })
    }

    /// At least one, the innermost first.
    pub(super) fn functions_at(&self, address: u64) -> Vec<Function> {
        let mut functions = Vec::new();
        let found = (self.debug_info.as_ref()).map(|it| it.find_frames(address).skip_all_loads());
        if let Some(Ok(mut frames)) = found {
            while let Ok(Some(frame)) = frames.next() {
                let symbol = frame.function.as_ref().and_then(|it| it.raw_name().ok());
                let place = frame.location.and_then(|it| it.file.zip(it.line));
                functions.push(Function {
                    name: symbol.map(|symbol| function_name(&symbol)),
                    file_and_line: place.map(|(file, line)| (file.to_owned(), line)),
                });
            }
        }
        // The symbol has the namespaces, which sparse debug information leaves out.
        let outermost = functions.pop();
        let (name, file_and_line) =
            outermost.map_or((None, None), |it| (it.name, it.file_and_line));
        functions.push(Function {
            name: self.symbol_at(address).or(name),
            file_and_line,
        });
        functions
    }

    fn symbol_at(&self, address: u64) -> Option<String> {
        let after = self.symbols.partition_point(|it| it.address <= address);
        // In a stripped library, the nearest symbol is mostly that of some other function.
        let symbol = self.symbols[..after]
            .last()
            .filter(|it| address - it.address < it.bytes)?;
        let mut bytes = vec![0; MAX_SYMBOL_BYTES];
        let file = open(&self.path, self.stamp)?;
        file.read_at(&mut bytes, symbol.name_offset).ok()?;
        let name = bytes.split(|&byte| byte == 0).next()?;
        Some(function_name(&String::from_utf8_lossy(name)))
    }
}

fn symbols_of(elf: &Elf<'_>) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        let Ok(names) = elf.elf_section_table().section(table.string_section()) else {
            continue;
        };
        let is_function = |kind| matches!(kind, STT_FUNC | STT_GNU_IFUNC);
        let functions = table
            .iter()
            .filter(|it| is_function(it.st_type()) && it.st_size(LE) > 0);
        symbols.extend(functions.map(|function| {
            Symbol {
                address: function.st_value(LE),
                bytes: function.st_size(LE),
                name_offset: names
                    .sh_offset(LE)
                    .saturating_add(function.st_name(LE).into()),
            }
        }));
    }
    symbols.sort_by_key(|symbol| symbol.address);
    symbols.dedup_by_key(|symbol| symbol.address);
    symbols.shrink_to_fit();
    symbols
}

fn debug_info_of(elf: &Elf<'_>, room: &mut u64) -> Option<DebugInfo> {
    let section = |id: SectionId| elf.section_by_name(id.name());
    section(SectionId::DebugLine)?;
    let sizes = (DEBUG_SECTIONS.into_iter())
        .filter_map(|id| Some(section(id)?.compressed_file_range().ok()?.uncompressed_size));
    *room = room.checked_sub(sizes.fold(0, u64::saturating_add))?;
    let content = |id: SectionId| {
        let wanted = section(id).filter(|_| DEBUG_SECTIONS.contains(&id));
        let stored = wanted?.compressed_data().ok()?;
        if stored.format == CompressionFormat::None {
            return Some(Arc::from(stored.data));
        }
        let mut bytes = Vec::new();
        let inflated = flate2::read::ZlibDecoder::new(stored.data);
        inflated
            .take(stored.uncompressed_size)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(Arc::from(bytes))
    };
    let load = |id| {
        let bytes = content(id).unwrap_or_default();
        Ok::<_, gimli::Error>(EndianArcSlice::new(bytes, gimli::LittleEndian))
    };
    DebugInfo::from_dwarf(gimli::Dwarf::load(load).ok()?).ok()
}
