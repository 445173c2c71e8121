//! The `maps` file that /proc has for each process.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::{fs, io};

use super::library::file_name;

/// One of its lines.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) addresses: Range<u64>,
    pub(crate) is_executable: bool,
    pub(crate) offset: u64,
    pub(crate) inode: u64,
    /// Empty for plain memory, or a name in brackets such as `[stack]`.
    pub(crate) path: OsString,
}

impl Mapping {
    pub(crate) fn all_of(pid: u32) -> io::Result<Vec<Self>> {
        Self::all_in(&format!("/proc/{pid}"))
    }

    /// `folder` is the process's, under `/proc`.
    pub(crate) fn all_in(folder: &str) -> io::Result<Vec<Self>> {
        let maps = fs::read(format!("{folder}/maps"))?;
        let lines = maps.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(Self::parse).collect())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let (addresses, access, offset, _device, inode) =
            (next()?, next()?, next()?, next()?, next()?);
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = addresses.split_once('-')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_executable: access.contains('x'),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(path).into(),
        })
    }

    pub(crate) fn file_name(&self) -> &[u8] {
        file_name(self.path.as_bytes())
    }

    /// Whether its file's name starts with `prefix`.
    pub(crate) fn is_of(&self, prefix: &str) -> bool {
        self.file_name().starts_with(prefix.as_bytes())
    }
}
