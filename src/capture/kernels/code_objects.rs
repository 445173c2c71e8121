//! The kernels of the loaded executables, by the address that packets name and by symbol.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock};

use hsa_sys::{
    HSA_STATUS_SUCCESS, hsa_agent_t, hsa_executable_symbol_t, hsa_executable_t, hsa_status_t,
};
use rustc_hash::FxHashMap;

use super::names::{KernelName, Symbol};
use super::resources::Resources;
use super::symbols::Symbols;
use crate::capture::hsa::device::DeviceTimer;
use crate::capture::hsa::device::runtime::call_next;
use crate::capture::options::DeviceSource;
use crate::capture::tables::{Next, Tables, slot};
use crate::capture::{Session, catch_panic, lock};
use crate::spool::record::Text;

/// It outlives its executable for as long as work in flight refers to it.
#[derive(Default)]
pub(crate) struct Kernel {
    symbol: Box<[u8]>,
    /// A library loads thousands of kernels and runs a few, so each is demangled on first use.
    name: OnceLock<KernelName>,
    pub(crate) resources: Option<Resources>,
}

impl Kernel {
    pub(crate) fn symbol(&self) -> &[u8] {
        &self.symbol
    }

    #[inline]
    pub(crate) fn name(&self, session: &Session) -> Text<'_> {
        self.name
            .get_or_init(|| session.kernel_names.of_symbol(Symbol::new(&self.symbol)))
            .text()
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

    fn add(&self, session: &Session, executable: hsa_executable_t) {
        let kernels = read_kernels(executable);
        if session.device_source() != Some(DeviceSource::Hsa) {
            for (_, kernel) in kernels {
                (self.by_symbol).add(Symbol::new(&kernel.symbol), kernel.resources);
            }
            return;
        }
        self.change(|loaded| {
            let addresses = kernels.iter().map(|(address, _)| *address).collect();
            loaded.kernel_objects.insert(executable.handle, addresses);
            let shared = |(address, kernel)| (address, Arc::new(kernel));
            loaded.kernels.extend(kernels.into_iter().map(shared));
        });
    }

    fn remove(&self, executable: hsa_executable_t) {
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

static ITERATE_SYMBOLS: Next<hsa_sys::hsa_executable_iterate_symbols_fn> = Next::new();
static SYMBOL_INFO: Next<hsa_sys::hsa_executable_symbol_get_info_fn> = Next::new();
static AGENT_INFO: Next<hsa_sys::hsa_agent_get_info_fn> = Next::new();
static EXTENSION_TABLE: Next<hsa_sys::hsa_system_get_major_extension_table_fn> = Next::new();
static NEXT_FREEZE: Next<hsa_sys::hsa_executable_freeze_fn> = Next::new();
static NEXT_DESTROY: Next<hsa_sys::hsa_executable_destroy_fn> = Next::new();

pub(crate) fn hook(tables: Tables) {
    let core = tables.core;
    ITERATE_SYMBOLS.set(slot!(core, hsa_executable_iterate_symbols_fn).get());
    SYMBOL_INFO.set(slot!(core, hsa_executable_symbol_get_info_fn).get());
    AGENT_INFO.set(slot!(core, hsa_agent_get_info_fn).get());
    EXTENSION_TABLE.set(slot!(core, hsa_system_get_major_extension_table_fn).get());
    slot!(core, hsa_executable_freeze_fn).hook(freeze, &NEXT_FREEZE);
    slot!(core, hsa_executable_destroy_fn).hook(destroy, &NEXT_DESTROY);
}

/// A forked child records nothing, and may find our lock held.
fn recording_session() -> Option<&'static Session> {
    Session::current().filter(|session| session.device.process == std::process::id())
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    let status = call_next!(NEXT_FREEZE(executable, options));
    if let (HSA_STATUS_SUCCESS, Some(session)) = (status, recording_session()) {
        catch_panic((), || {
            session.device.code_objects.add(session, executable);
            if let Some((source, tracer)) = DeviceTimer::with_thread_trace() {
                tracer.executable_frozen(source, executable);
            }
        });
    }
    status
}

unsafe extern "C" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    if let Some(session) = recording_session() {
        catch_panic((), || {
            session.device.code_objects.remove(executable);
            if let Some((_, tracer)) = DeviceTimer::with_thread_trace() {
                tracer.executable_destroyed(executable);
            }
        });
    }
    call_next!(NEXT_DESTROY(executable))
}

/// The functions of AMD's loader extension.
pub(crate) fn loader() -> hsa_sys::hsa_ven_amd_loader_1_01_pfn_t {
    // SAFETY: its fields are optional functions.
    let mut table: hsa_sys::hsa_ven_amd_loader_1_01_pfn_t = unsafe { std::mem::zeroed() };
    let (extension, size) = (
        hsa_sys::HSA_EXTENSION_AMD_LOADER as u16,
        size_of_val(&table),
    );
    call_next!(EXTENSION_TABLE(extension, 1, size, (&raw mut table).cast()));
    table
}

/// Whether ROCr has found aqlprofile. It may load the library only now.
pub(crate) fn rocr_has_aqlprofile() -> bool {
    let (extension, mut table) = (hsa_sys::HSA_EXTENSION_AMD_AQLPROFILE as u16, [0usize; 32]);
    let room = table.as_mut_ptr().cast();
    call_next!(EXTENSION_TABLE(extension, 1, size_of_val(&table), room)) == HSA_STATUS_SUCCESS
}

/// A name such as `gfx90a`.
pub(crate) fn target_of(agent: hsa_agent_t) -> String {
    let mut name = [0u8; 65];
    let attribute = hsa_sys::HSA_AGENT_INFO_NAME;
    call_next!(AGENT_INFO(agent, attribute, name.as_mut_ptr().cast()));
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Each kernel with the address of its descriptor.
fn read_kernels(executable: hsa_executable_t) -> Vec<(u64, Kernel)> {
    unsafe extern "C" fn collect(
        _: hsa_executable_t,
        symbol: hsa_executable_symbol_t,
        symbols: *mut c_void,
    ) -> hsa_status_t {
        // SAFETY: the data is our vector.
        unsafe { &mut *symbols.cast::<Vec<hsa_executable_symbol_t>>() }.push(symbol);
        HSA_STATUS_SUCCESS
    }
    let mut symbols: Vec<hsa_executable_symbol_t> = Vec::new();
    let list = (&raw mut symbols).cast();
    call_next!(ITERATE_SYMBOLS(executable, Some(collect), list));

    let to_host = loader().hsa_ven_amd_loader_query_host_address;
    let mut targets = FxHashMap::default();
    let kernel_of = |symbol| {
        // None of these is wider than 64 bits.
        let number = |attribute| {
            let mut value = 0u64;
            let status = call_next!(SYMBOL_INFO(symbol, attribute, (&raw mut value).cast()));
            (status == HSA_STATUS_SUCCESS).then_some(value)
        };
        number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_TYPE)
            .filter(|&kind| kind == u64::from(hsa_sys::HSA_SYMBOL_KIND_KERNEL))?;
        let address = number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?;
        let length = number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH)? as usize;
        // The name comes without a terminator, but there is room for one.
        let mut name = vec![0u8; length + 1];
        let attribute = hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_NAME;
        call_next!(SYMBOL_INFO(symbol, attribute, name.as_mut_ptr().cast()));
        name.truncate(length);

        let mut descriptor = std::ptr::null();
        // SAFETY: the loader only looks the address up, and stores one pointer.
        to_host.map(|to_host| unsafe { to_host(address as *const c_void, &mut descriptor) });
        // SAFETY: it is null, or the host's copy of the kernel's descriptor.
        let descriptor = unsafe { descriptor.cast::<hsa_sys::kernel_descriptor_t>().as_ref() };
        let agent = number(hsa_sys::HSA_EXECUTABLE_SYMBOL_INFO_AGENT);
        // Code objects before version 3 have another descriptor, and no such suffix.
        let resources = (descriptor.filter(|_| name.ends_with(b".kd")).zip(agent)).map(
            |(descriptor, handle)| {
                let target = targets.entry(handle);
                Resources::new(
                    descriptor,
                    target.or_insert_with(|| target_of(hsa_agent_t { handle })),
                )
            },
        );
        let kernel = Kernel {
            symbol: name.into(),
            name: OnceLock::new(),
            resources,
        };
        Some((address, kernel))
    };
    symbols.into_iter().filter_map(kernel_of).collect()
}
