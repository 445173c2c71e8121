//! The kernels of the loaded executables, by the address that packets name and by symbol.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};

use hsa_sys::hsa_executable_t;
use rustc_hash::FxHashMap;

use super::blit::Blit;
use super::names::{KernelNames, SliceName, Symbol};
use super::resources::Resources;
use super::symbols::Symbols;
use crate::capture::lock;

/// It outlives its executable for as long as work in flight refers to it.
#[derive(Default)]
pub(crate) struct Kernel {
    symbol: Box<[u8]>,
    /// A library loads thousands of kernels and runs a few, so each is demangled on first use.
    name: OnceLock<SliceName>,
    pub(crate) resources: Option<Resources>,
    pub(crate) blit: Option<Blit>,
}

impl Kernel {
    pub(crate) fn new(symbol: Box<[u8]>, resources: Option<Resources>) -> Self {
        Self {
            blit: Blit::of(&symbol),
            symbol,
            name: OnceLock::new(),
            resources,
        }
    }

    pub(crate) fn symbol(&self) -> &[u8] {
        &self.symbol
    }

    #[inline]
    pub(crate) fn name(&self, names: &KernelNames) -> &SliceName {
        self.name
            .get_or_init(|| names.of_symbol(Symbol::new(&self.symbol)))
    }
}

#[derive(Default)]
struct LoadedKernels {
    kernels: FxHashMap<u64, Arc<Kernel>>,
    kernel_objects: FxHashMap<u64, Vec<u64>>,
}

#[derive(Default)]
pub(crate) struct CodeObjects {
    loaded: Mutex<LoadedKernels>,
    /// Counts the changes, as another kernel may then have taken a known address.
    generation: AtomicU64,
    /// In place of `loaded`, for the `hip` source.
    pub(crate) by_symbol: Symbols,
}

impl CodeObjects {
    fn change(&self, change: impl FnOnce(&mut LoadedKernels)) {
        change(&mut lock(&self.loaded));
        self.generation.fetch_add(1, Release);
    }

    /// For the `hip` source, whose records name a kernel by its symbol.
    pub(crate) fn add_by_symbol(&self, kernels: Vec<(u64, Kernel)>) {
        for (_, kernel) in kernels {
            self.by_symbol
                .add(Symbol::new(&kernel.symbol), kernel.resources);
        }
    }

    /// For the `hsa` source, whose packets name a kernel by its address.
    pub(crate) fn add_by_address(&self, executable: hsa_executable_t, kernels: Vec<(u64, Kernel)>) {
        self.change(|loaded| {
            let addresses = kernels.iter().map(|(address, _)| *address).collect();
            loaded.kernel_objects.insert(executable.handle, addresses);
            let shared = |(address, kernel)| (address, Arc::new(kernel));
            loaded.kernels.extend(kernels.into_iter().map(shared));
        });
    }

    pub(crate) fn remove(&self, executable: hsa_executable_t) {
        self.change(|loaded| {
            let addresses = loaded.kernel_objects.remove(&executable.handle);
            for address in addresses.unwrap_or_default() {
                loaded.kernels.remove(&address);
            }
        });
    }

    /// The runtime is shutting down. In a forked child the lock may be held for good.
    pub(crate) fn clear(&self) {
        if let Ok(mut loaded) = self.loaded.try_lock() {
            loaded.kernels.clear();
            loaded.kernel_objects.clear();
        }
    }
}

/// The kernels that one queue has run, so that a launch takes no lock.
#[derive(Default)]
pub(crate) struct KernelCache {
    generation: u64,
    kernels: FxHashMap<u64, Arc<Kernel>>,
}

impl KernelCache {
    /// A kernel that no executable declares has no name.
    #[inline]
    pub(crate) fn get(&mut self, all: &CodeObjects, kernel_object: u64) -> Arc<Kernel> {
        let generation = all.generation.load(Acquire);
        if generation != self.generation {
            self.generation = generation;
            self.kernels.clear();
        }
        if let Some(kernel) = self.kernels.get(&kernel_object) {
            return Arc::clone(kernel);
        }
        let kernel = lock(&all.loaded).kernels.get(&kernel_object).cloned();
        self.kernels
            .extend(kernel.clone().map(|kernel| (kernel_object, kernel)));
        kernel.unwrap_or_default()
    }
}
