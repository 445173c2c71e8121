//! What an ELF file tells the dynamic loader. The doctor reads files, and loads no runtime.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const MAX_TABLE_BYTES: u64 = 64 << 20;
const SEGMENT_HEADER_BYTES: usize = 56;
const STRING_TABLE: u64 = 5;
const STRING_TABLE_BYTES: u64 = 10;
const SONAME: u64 = 14;

pub(super) struct Elf {
    /// A static program has none.
    pub(super) loader: Option<PathBuf>,
    pub(super) soname: Option<String>,
    /// The names of its symbols, and of the libraries that it needs.
    strings: Vec<u8>,
}

struct Segment {
    kind: u32,
    offset: u64,
    address: u64,
    bytes: u64,
}

fn word(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn string(bytes: &[u8], offset: u64) -> Option<&CStr> {
    CStr::from_bytes_until_nul(bytes.get(offset as usize..)?).ok()
}

impl Elf {
    /// `None` unless it is a sound 64-bit, little-endian ELF file.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let read = |offset, length: u64| {
            let mut bytes = vec![0; (length <= MAX_TABLE_BYTES).then_some(length as usize)?];
            file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let header = read(0, 64).filter(|header| header.starts_with(b"\x7fELF\x02\x01"))?;
        let count = u64::from(word(&header, 56)? as u16);
        let table = read(word(&header, 32)?, count * SEGMENT_HEADER_BYTES as u64)?;
        let segment = |entry: &[u8]| {
            Some(Segment {
                kind: word(entry, 0)? as u32,
                offset: word(entry, 8)?,
                address: word(entry, 16)?,
                bytes: word(entry, 32)?,
            })
        };
        let segments: Vec<_> = table
            .chunks(SEGMENT_HEADER_BYTES)
            .filter_map(segment)
            .collect();
        let content = |kind| {
            let segment = segments.iter().find(|segment| segment.kind == kind)?;
            read(segment.offset, segment.bytes)
        };

        let dynamic = content(libc::PT_DYNAMIC).unwrap_or_default();
        let value = |tag| {
            word(
                dynamic
                    .chunks(16)
                    .find(|entry| word(entry, 0) == Some(tag))?,
                8,
            )
        };
        let strings = segments.iter().find_map(|segment| {
            let inside = (value(STRING_TABLE)?.checked_sub(segment.address))
                .filter(|inside| segment.kind == libc::PT_LOAD && *inside < segment.bytes)?;
            read(
                segment.offset.checked_add(inside)?,
                value(STRING_TABLE_BYTES)?,
            )
        });
        let strings = strings.unwrap_or_default();
        Some(Self {
            loader: content(libc::PT_INTERP)
                .and_then(|path| Some(OsStr::from_bytes(string(&path, 0)?.to_bytes()).into())),
            soname: value(SONAME)
                .and_then(|offset| Some(string(&strings, offset)?.to_string_lossy().into())),
            strings,
        })
    }

    /// Whether it defines or uses this symbol. The linker may store one name as another's end.
    pub(super) fn names(&self, symbol: &str) -> bool {
        (self.strings.split(|byte| *byte == 0)).any(|name| name.ends_with(symbol.as_bytes()))
    }
}
