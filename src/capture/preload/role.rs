//! Why this library is in the process: as a tool, which traces all of it, or as a guest, which does
//! nothing until it is asked. A program that links or imports it, and `rocfetto attach`, load a guest.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use crate::capture::runtime::RCCL_PLUGIN_VARIABLE;
use crate::sys::library::{file_name, path_of_library_at};
use crate::writer::file::inode_at;

/// Whoever names this library in one of these wants a tool.
const LISTS_OF_TOOLS: [&str; 5] = [
    "LD_PRELOAD",
    "HSA_TOOLS_LIB",
    "KOKKOS_TOOLS_LIBS",
    "KOKKOS_PROFILE_LIBRARY",
    RCCL_PLUGIN_VARIABLE,
];

/// The library's constructor asks first, before the program can change its variables.
#[inline]
pub(crate) fn is_tool() -> bool {
    static IS_TOOL: OnceLock<bool> = OnceLock::new();
    *IS_TOOL.get_or_init(|| {
        let own = path_of_library_at((&raw const IS_TOOL).addr()).unwrap_or_default();
        let names_us = |list: &[u8]| {
            let mut entries = list.split(|byte| b" :;\"".contains(byte));
            entries.any(|entry| !entry.is_empty() && is_same_file(entry, own.as_bytes()))
        };
        let mut lists = LISTS_OF_TOOLS.into_iter().filter_map(std::env::var_os);
        lists.any(|list| names_us(list.as_bytes()))
    })
}

/// An entry that is no path as it stands, such as a bare name, is for the loader to look for.
fn is_same_file(entry: &[u8], own: &[u8]) -> bool {
    let inode = |path| inode_at(OsStr::from_bytes(path).as_ref());
    match inode(entry).filter(|_| entry.contains(&b'/')) {
        Some(found) => inode(own) == Some(found),
        None => file_name(entry) == file_name(own),
    }
}
