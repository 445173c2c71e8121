//! Finds out which kernel a descriptor belongs to.

use crate::address::Address;
use crate::builtin::Builtin;
use crate::memory::PAGE_BYTES;
use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use std::collections::BTreeMap;

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

pub(crate) struct Kernel {
    /// Empty for ROCr's own kernels, which are in no code object.
    pub symbol: String,
    pub builtin: Option<Builtin>,
}

/// The kernels seen so far, by the address of their descriptor.
pub(crate) struct Kernels(BTreeMap<u64, Kernel>);

impl Kernels {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn get(&mut self, descriptor: Address) -> &Kernel {
        self.0.entry(descriptor.0).or_insert_with(|| {
            let symbol = find_symbol(descriptor).unwrap_or_default();
            Kernel {
                builtin: Builtin::recognise(&symbol, descriptor),
                symbol,
            }
        })
    }

    /// Call this when memory is freed: another code object may get the same address.
    pub fn forget(&mut self) {
        self.0.clear();
    }
}

/// A loaded code object keeps its ELF header and symbols in the pages below its descriptors.
fn find_symbol(descriptor: Address) -> Option<String> {
    let mut base = Address(descriptor.0 / PAGE_BYTES * PAGE_BYTES);
    while peek(base)? != *b"\x7fELF" {
        base = Address(base.0.checked_sub(PAGE_BYTES)?);
    }
    let header: Elf64_Ehdr = base.read();
    let dynamic = (0..header.e_phnum.into())
        .map(|index| base.at(header.e_phoff).element::<Elf64_Phdr>(index))
        .find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
    let table = |wanted| {
        (0..dynamic.p_memsz / 16)
            .map(|index| base.at(dynamic.p_vaddr).element::<[u64; 2]>(index))
            .find_map(|[tag, offset]| (tag == wanted).then(|| base.at(offset)))
    };
    let count = table(DT_HASH)?.element::<u32>(1);
    let symbols = table(DT_SYMTAB)?;
    let symbol = (0..count.into())
        .map(|index| symbols.element::<Elf64_Sym>(index))
        .find(|symbol| base.at(symbol.st_value) == descriptor)?;
    Some(table(DT_STRTAB)?.at(symbol.st_name.into()).text())
}

/// Reads memory that may not be mapped.
fn peek(address: Address) -> Option<[u8; 4]> {
    let mut bytes = [0; 4];
    let local = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: bytes.len(),
    };
    let remote = libc::iovec {
        iov_base: address.pointer(),
        iov_len: bytes.len(),
    };
    // SAFETY: `local` describes `bytes`, and the kernel checks `remote`.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    (read > 0).then_some(bytes)
}
