//! From a kernel's symbol to the name that the trace shows. Each symbol is demangled once.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::capture::cache::NameTable;
use crate::capture::lock;
use crate::capture::options::Content;
use crate::spool::Spool;
use crate::spool::record::{MAX_TEXT_BYTES, Name, Text};
use crate::stacks::demangle::demangle;
use crate::tracer::Recorder;

/// Further names are demangled each time.
const MAX_REMEMBERED_BYTES: usize = 256 << 20;
/// A name that is spelled out shares a record's text with the arguments.
const MAX_SPELLED_BYTES: usize = MAX_TEXT_BYTES - 256;

/// A kernel's symbol, which is known by its hash: its address may be reused for another.
#[derive(Clone, Copy)]
pub(crate) struct Symbol<'a> {
    text: &'a [u8],
    pub(crate) hash: u64,
}

impl<'a> Symbol<'a> {
    /// That of a kernel's descriptor counts as the kernel's.
    #[inline]
    pub(crate) fn new(text: &'a [u8]) -> Self {
        let text = text.strip_suffix(b".kd").unwrap_or(text);
        Self {
            text,
            hash: FxBuildHasher.hash_one(text),
        }
    }
}

pub(crate) struct KernelNames {
    spool: Arc<Spool>,
    /// Spares most lookups the lock on `all`.
    known: NameTable,
    all: Mutex<Remembered>,
    mangled: bool,
    truncated: bool,
}

#[derive(Default)]
struct Remembered {
    by_hash: FxHashMap<u64, SliceName>,
    bytes: usize,
}

#[derive(Clone)]
pub(crate) enum SliceName {
    Interned(Name),
    /// The tracer's table of names is full.
    Spelled(Arc<str>),
}

impl SliceName {
    #[inline]
    pub(crate) fn interned(&self) -> Option<Name> {
        match self {
            Self::Interned(name) => Some(*name),
            Self::Spelled(_) => None,
        }
    }

    #[inline]
    pub(crate) fn text(&self) -> Text<'_> {
        match self {
            Self::Interned(name) => (*name).into(),
            Self::Spelled(text) => (&**text).into(),
        }
    }
}

impl KernelNames {
    pub(crate) fn new(recorder: &Recorder, content: &Content) -> Self {
        Self {
            spool: Arc::clone(&recorder.spool),
            known: NameTable::new(recorder.spool.intern("")),
            all: Mutex::default(),
            mangled: content.mangled_kernels,
            truncated: content.truncate_kernels,
        }
    }

    #[inline]
    pub(crate) fn of_symbol(&self, symbol: Symbol<'_>) -> SliceName {
        self.known
            .get(symbol.hash)
            .map_or_else(|| self.learn(symbol), SliceName::Interned)
    }

    #[cold]
    fn learn(&self, symbol: Symbol<'_>) -> SliceName {
        // In a forked child, the lock may belong to a thread that is not there.
        if !self.spool.is_accepting() {
            return self.make(symbol);
        }
        let remembered = lock(&self.all).by_hash.get(&symbol.hash).cloned();
        let name = remembered.unwrap_or_else(|| self.make(symbol));
        self.remember(symbol, &name);
        name
    }

    /// From now on, `alias` has the name of `symbol`.
    pub(crate) fn add_alias(&self, alias: Symbol<'_>, symbol: Symbol<'_>) {
        self.remember(alias, &self.of_symbol(symbol));
    }

    fn remember(&self, symbol: Symbol<'_>, name: &SliceName) {
        let mut all = lock(&self.all);
        if all.bytes < MAX_REMEMBERED_BYTES
            && all.by_hash.insert(symbol.hash, name.clone()).is_none()
        {
            all.bytes += size_of::<(u64, SliceName)>();
            if let SliceName::Spelled(text) = name {
                all.bytes += text.len();
            }
        }
        if let Some(name) = name.interned() {
            self.known.insert(symbol.hash, name);
        }
    }

    fn make(&self, Symbol { text, hash }: Symbol<'_>) -> SliceName {
        let symbol = &*String::from_utf8_lossy(text);
        let full = if self.mangled {
            symbol.into()
        } else {
            demangle(symbol)
        };
        let shown = match if self.truncated {
            truncate(&full)
        } else {
            &full
        } {
            "" => "(unnamed kernel)",
            shown => shown,
        };
        match self.spool.try_intern(shown) {
            Some(name) => SliceName::Interned(name),
            None if shown.len() <= MAX_SPELLED_BYTES => SliceName::Spelled(shown.into()),
            // Instances of one template may differ only near their ends.
            None => {
                let start = &shown[..shown.floor_char_boundary(MAX_SPELLED_BYTES)];
                SliceName::Spelled(format!("{start}… #{hash:016x}").into())
            }
        }
    }
}

/// The function's own identifier: the last one outside all brackets.
fn truncate(name: &str) -> &str {
    let name = name.split(" [clone ").next().unwrap_or(name);
    let mut depth = 0usize;
    let is_outside = |character: char| {
        match character {
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => return depth > 0 || character == ' ' || character == ':',
        }
        true
    };
    name.split(is_outside)
        .filter(|word| !word.is_empty())
        .last()
        .unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected names are those that `c++filt` prints.
    #[test]
    fn symbols_are_demangled_and_others_left_alone() {
        assert_eq!(
            demangle("_ZN5model4reluIfEEvPT_"),
            "void model::relu<float>(float*)"
        );
        assert_eq!(demangle("_Z4stepPfi"), "step(float*, int)");
        for plain in ["f", "triton_poi_fused_0", "_Zbroken"] {
            assert_eq!(demangle(plain), plain);
        }
    }

    #[test]
    fn truncation_leaves_the_identifier() {
        for (full, short) in [
            ("void model::relu<float>(float*)", "relu"),
            (
                "void at::native::(anonymous namespace)::fill<4, a::b<c> >(int, {lambda(int)#1})",
                "fill",
            ),
            ("step(float*, int) [clone .intern.abc]", "step"),
            ("Cijk_Ailk_Bljk_SB_MT64x64", "Cijk_Ailk_Bljk_SB_MT64x64"),
        ] {
            assert_eq!(truncate(full), short);
        }
    }
}
