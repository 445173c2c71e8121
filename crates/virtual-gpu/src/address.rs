//! Access to the memory that the device shares with the runtime.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

/// A host address that the runtime handed to the driver or the device.
///
/// Like hardware, the device trusts the runtime to keep such memory mapped and to order access to
/// it. A bad address faults the process, as it would fault a GPU. Every `unsafe` block here rests
/// on that premise, so never make an `Address` that points into Rust's own data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address(pub u64);

impl Address {
    pub fn non_null(raw: u64) -> Option<Self> {
        (raw != 0).then_some(Self(raw))
    }

    pub fn at(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    pub fn pointer<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0 as usize)
    }

    /// `T` must be plain data, valid for any bits.
    pub fn read<T: Copy>(self) -> T {
        // SAFETY: see the type.
        unsafe { self.pointer::<T>().read_unaligned() }
    }

    pub fn write<T: Copy>(self, value: T) {
        // SAFETY: see the type.
        unsafe { self.pointer::<T>().write_unaligned(value) }
    }

    /// Element `index` of an array of `T` that starts here.
    pub fn element<T: Copy>(self, index: u64) -> T {
        self.at(index * size_of::<T>() as u64).read()
    }

    pub fn text(self) -> String {
        // SAFETY: see the type.
        let text = unsafe { CStr::from_ptr(self.pointer()) };
        text.to_string_lossy().into_owned()
    }

    pub fn copy_from(self, source: Self, bytes: u64) {
        // SAFETY: see the type. The ranges may overlap.
        unsafe { std::ptr::copy(source.pointer::<u8>(), self.pointer(), bytes as usize) }
    }

    pub fn write_bytes(self, bytes: &[u8]) {
        // SAFETY: see the type.
        unsafe { std::ptr::copy(bytes.as_ptr(), self.pointer(), bytes.len()) }
    }

    pub fn fill_words(self, value: u32, count: u64) {
        (0..count).for_each(|index| self.at(4 * index).write(value));
    }

    /// Adds with wrap-around, atomically.
    pub fn add_u64(self, amount: u64) {
        // SAFETY: see the type. The packet formats demand alignment.
        unsafe { AtomicU64::from_ptr(self.pointer()) }.fetch_add(amount, Ordering::AcqRel);
    }
}

macro_rules! atomic_access {
    ($($integer:ty, $atomic:ty, $load:ident, $store:ident;)*) => {
        impl Address {$(
            pub fn $load(self) -> $integer {
                // SAFETY: see the type. The packet formats demand alignment.
                unsafe { <$atomic>::from_ptr(self.pointer()) }.load(Ordering::Acquire)
            }

            pub fn $store(self, value: $integer) {
                // SAFETY: see the type. The packet formats demand alignment.
                unsafe { <$atomic>::from_ptr(self.pointer()) }.store(value, Ordering::Release)
            }
        )*}
    };
}

atomic_access! {
    u16, AtomicU16, load_u16, store_u16;
    u32, AtomicU32, load_u32, store_u32;
    u64, AtomicU64, load_u64, store_u64;
}
