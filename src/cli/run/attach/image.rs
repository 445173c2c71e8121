//! Finds things in the libraries of another process. It reads that process's memory, as an upgrade
//! may have replaced the files.

use std::ops::Range;

use object::elf::{DT_GNU_HASH, DT_NULL, DT_STRTAB, DT_SYMTAB, PT_DYNAMIC, gnu_hash};
use object::elf::{FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, pod};

use crate::stacks::memory::{Checked, Memory};
use crate::sys::maps::Mapping;

const HEAD_BYTES: usize = 4096;
/// No sound library has more entries in its dynamic section, or in a chain of its hash table.
const MAX_ENTRIES: u64 = 4096;

/// A library as the loader has mapped it.
pub(super) struct Image<'a> {
    memory: &'a Checked,
    base: u64,
    pub(super) code: Range<u64>,
}

impl<'a> Image<'a> {
    /// Those whose file name starts with one of these.
    pub(super) fn all(memory: &'a Checked, mappings: &[Mapping], prefixes: &[&str]) -> Vec<Self> {
        let is_wanted = |it: &Mapping| it.is_executable && prefixes.iter().any(|p| it.is_of(p));
        let image = |(index, code): (usize, &Mapping)| {
            let is_head = |it: &&Mapping| it.offset == 0 && it.inode == code.inode;
            Some(Self {
                memory,
                base: mappings[..=index].iter().rfind(is_head)?.addresses.start,
                code: code.addresses.clone(),
            })
        };
        let wanted = mappings.iter().enumerate().filter(|(_, it)| is_wanted(it));
        wanted.filter_map(image).collect()
    }

    /// The address that its dynamic section has under this tag.
    fn table(&self, tag: u32) -> Option<u64> {
        let head = self.memory.bytes(self.base, HEAD_BYTES)?;
        let header = FileHeader64::<LE>::parse(&*head).ok()?;
        let mut segments = header.program_headers(LE, &*head).ok()?.iter();
        let dynamic = self.base + segments.find(|it| it.p_type(LE) == PT_DYNAMIC)?.p_vaddr(LE);
        let entries = (0..MAX_ENTRIES).map_while(|index| self.memory.read(dynamic + 16 * index));
        let mut entries = entries.take_while(|[found, _]: &[u64; 2]| *found != u64::from(DT_NULL));
        let [_, address] = entries.find(|[found, _]| *found == u64::from(tag))?;
        // The loader makes the address absolute only where the section is writable.
        Some(if address < self.base {
            self.base + address
        } else {
            address
        })
    }

    /// The addresses of an exported function or variable.
    pub(super) fn symbol(&self, name: &str) -> Option<Range<u64>> {
        let [hashes, symbols, strings] =
            [DT_GNU_HASH, DT_SYMTAB, DT_STRTAB].map(|it| self.table(it));
        let [buckets, _, filter_words, _] = self.memory.read::<[u32; 4]>(hashes?)?;
        let bucket = gnu_hash(name.as_bytes()).checked_rem(buckets)?;
        let bucket = hashes? + 16 + 8 * u64::from(filter_words) + 4 * u64::from(bucket);
        let first = u64::from(self.memory.read::<u32>(bucket).filter(|&it| it > 0)?);
        let wanted = [name.as_bytes(), b"\0"].concat();
        // A bucket's symbols follow each other.
        (first..first + MAX_ENTRIES).find_map(|index| {
            const BYTES: usize = size_of::<Sym64<LE>>();
            let bytes = self.memory.bytes(symbols? + index * BYTES as u64, BYTES)?;
            let (symbol, _) = pod::from_bytes::<Sym64<LE>>(&bytes).ok()?;
            let name = strings? + u64::from(symbol.st_name.get(LE));
            let start = self.base.wrapping_add(symbol.st_value.get(LE));
            let is_wanted = self.memory.bytes(name, wanted.len())? == wanted;
            is_wanted.then(|| start..start + symbol.st_size.get(LE))
        })
    }

    /// The address of these instructions.
    pub(super) fn find_code(&self, wanted: &[u8]) -> Option<u64> {
        let code = (self.memory).up_to(self.code.start, (self.code.end - self.code.start) as usize);
        let offset = code.windows(wanted.len()).position(|it| it == wanted)?;
        Some(self.code.start + offset as u64)
    }
}
