//! HSA calls as host slices.
//!
//! Every function takes only integers and pointers, at most ten words of them, so one wrapper can
//! stand in for all. Of a shorter list it passes on some spare registers and words of the caller's
//! frame, which the real function never looks at.

use std::ffi::{CStr, c_char};
use std::sync::{Arc, OnceLock};

use hsa_sys::next::MORE_AMD_EXT_SLOTS;
use hsa_sys::{
    AMD_EXT_SLOTS, CORE_SLOTS, HSA_STATUS_SUCCESS, IMAGE_EXT_SLOTS, Returns, Slot, hsa_status_t,
};

use super::event_thread;
use crate::capture::global::Global;
use crate::capture::tables::{Next, Table, slot};
use crate::capture::{Session, catch_panic};
use crate::event::calls::CallEffect;
use crate::event::{argument, category};
use crate::spool::record::{Arg, Name};
use crate::tracer::{Category, SliceGuard, Source, glob_matches};

/// Traced only when a pattern names them: they take nanoseconds, and come by the million.
const CHATTY: &[&str] = &[
    "*_get_*",
    "*_iterate_*",
    "*_supported",
    "hsa_status_string",
    "hsa_queue_*_index_*",
    "hsa_signal_*_relaxed",
    "hsa_signal_*_scacq*",
    "hsa_signal_*_screlease",
    "hsa_amd_signal_value_pointer",
    "hsa_amd_pointer_info",
    "hsa_amd_memory_copy_engine_status",
    "hsa_amd_profiling_convert_tick_to_system_domain",
];

fn is_traced_by_default(name: &str) -> bool {
    name.contains("_wait_") || !CHATTY.iter().any(|pattern| glob_matches(pattern, name))
}

const MAX_WORDS: usize = 10;
/// An exception from the program's own callback passes through the runtime, and so through us.
type AnyHsaFunction =
    unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// Each function has a number: its place in these lists, one after the other.
const LISTS: [&[Slot]; 4] = [
    CORE_SLOTS,
    AMD_EXT_SLOTS,
    MORE_AMD_EXT_SLOTS,
    IMAGE_EXT_SLOTS,
];
const ROW: usize = 16;

macro_rules! sixteen {
    ($item:ident $(, $row:ident)?) => {
        [
            $item::<$($row,)? 0>(), $item::<$($row,)? 1>(), $item::<$($row,)? 2>(),
            $item::<$($row,)? 3>(), $item::<$($row,)? 4>(), $item::<$($row,)? 5>(),
            $item::<$($row,)? 6>(), $item::<$($row,)? 7>(), $item::<$($row,)? 8>(),
            $item::<$($row,)? 9>(), $item::<$($row,)? 10>(), $item::<$($row,)? 11>(),
            $item::<$($row,)? 12>(), $item::<$($row,)? 13>(), $item::<$($row,)? 14>(),
            $item::<$($row,)? 15>(),
        ]
    };
}

const fn wrapper_row<const R: usize>() -> [AnyHsaFunction; ROW] {
    sixteen!(wrapper, R)
}

const fn wrapper<const R: usize, const C: usize>() -> AnyHsaFunction {
    #[rustfmt::skip]
    unsafe extern "C-unwind" fn numbered<const R: usize, const C: usize>(
        a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64,
    ) -> u64 {
        // SAFETY: this stands in the slot of the function with that number.
        unsafe { call(R * ROW + C, [a, b, c, d, e, f, g, h, i, j]) }
    }
    numbered::<R, C>
}

static WRAPPERS: [[AnyHsaFunction; ROW]; ROW] = sixteen!(wrapper_row);
static NEXT: [Next<AnyHsaFunction>; ROW * ROW] = [const { Next::new() }; ROW * ROW];
static STATUS_STRING: Next<hsa_sys::hsa_status_string_fn> = Next::new();

static CALLS: Global<HsaCalls> = Global::new();

struct HsaCalls {
    session: &'static Session,
    category: Category,
    status: Name,
    /// By number, once the wrappers are in.
    functions: OnceLock<Box<[(Name, Returns, CallEffect)]>>,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    CALLS.install(HsaCalls {
        session,
        category: session.recorder.category(category::HSA_API),
        status: session.name(argument::STATUS),
        functions: OnceLock::new(),
    })
}

impl Source for HsaCalls {
    fn start(&self) {
        if !self.category.is_admitted() {
            return;
        }
        let session = self.session;
        self.functions.get_or_init(|| {
            let slots = LISTS.into_iter().flatten();
            slots
                .map(|slot| {
                    (
                        session.name(slot.name),
                        slot.returns,
                        CallEffect::of(slot.name),
                    )
                })
                .collect()
        });
        let tables = session.tables();
        STATUS_STRING.set(slot!(tables.core, hsa_status_string_fn).get());
        let mut numbers = 0..ROW * ROW;
        wrap(session, tables.core, &LISTS[..1], &mut numbers);
        wrap(session, tables.amd, &LISTS[1..3], &mut numbers);
        wrap(session, tables.image, &LISTS[3..], &mut numbers);
    }
}

fn wrap<T>(
    session: &Session,
    table: Table<T>,
    lists: &[&[Slot]],
    numbers: &mut impl Iterator<Item = usize>,
) {
    for ((index, function), number) in lists.iter().copied().flatten().enumerate().zip(numbers) {
        let fits = function.is_plain && usize::from(function.words) <= MAX_WORDS;
        let by_default = is_traced_by_default(function.name);
        // SAFETY: every slot holds a function or null, and we call only those that fit.
        let slot = unsafe { table.slot_at::<AnyHsaFunction>(hsa_sys::slot_offset(index)) };
        if fits
            && session
                .options
                .content
                .traces_function(function.name, by_default)
            && slot.get().is_some()
        {
            slot.hook(WRAPPERS[number / ROW][number % ROW], &NEXT[number]);
        }
    }
}

/// # Safety
/// The words must be the arguments of the function with this number.
#[inline(never)]
unsafe fn call(number: usize, [a, b, c, d, e, f, g, h, i, j]: [u64; MAX_WORDS]) -> u64 {
    let Some(next) = NEXT.get(number).and_then(Next::get) else {
        return hsa_sys::HSA_STATUS_ERROR.into();
    };
    let open = catch_panic(None, || begin(number));
    // SAFETY: the caller vouches for the arguments.
    let result = unsafe { next(a, b, c, d, e, f, g, h, i, j) };
    catch_panic((), || {
        if let Some((slice, Some(key))) = open {
            end(slice, key, result as hsa_status_t);
        }
    });
    result
}

/// The call's slice, and the key for its status if it returns one.
#[inline(always)]
fn begin(number: usize) -> Option<(SliceGuard<'static>, Option<Name>)> {
    let calls = CALLS.get()?;
    if !calls.category.is_enabled() {
        return None;
    }
    let &(name, returns, effect) = calls.functions.get()?.get(number)?;
    let stack = effect.blocks().then(|| calls.session.stack_arg()).flatten();
    let slice = calls
        .category
        .slice(name)
        .args(stack.as_slice())
        .correlation(calls.session.recorder.correlation_id())
        .urgency(event_thread::urgency())
        .enter();
    Some((slice, (returns == Returns::Status).then_some(calls.status)))
}

#[inline(always)]
fn end(slice: SliceGuard<'_>, key: Name, status: hsa_status_t) {
    let number = Arg::new(key, status);
    match (status > hsa_sys::HSA_STATUS_INFO_BREAK).then(|| error_name(status)) {
        Some(Some(name)) => slice.end_with(&[number, Arg::new(argument::ERROR, name)]),
        _ => slice.end_with(&[number]),
    }
}

/// The runtime's description starts with the constant's name.
#[cold]
fn error_name(status: hsa_status_t) -> Option<&'static str> {
    let mut text: *const c_char = std::ptr::null();
    // SAFETY: it stores a pointer to a string constant, and only if it succeeds.
    let text = unsafe {
        let known = STATUS_STRING.get()?(status, &mut text) == HSA_STATUS_SUCCESS;
        (known && !text.is_null()).then(|| CStr::from_ptr(text))
    };
    text?.to_str().ok()?.split(':').next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_has_a_wrapper_that_fits() {
        let slots: Vec<_> = LISTS.into_iter().flatten().collect();
        assert!(slots.len() <= ROW * ROW);
        for slot in slots {
            assert!(
                slot.is_plain && usize::from(slot.words) <= MAX_WORDS,
                "{slot:?}"
            );
        }
    }

    #[test]
    fn getters_and_atomics_are_skipped_but_not_waits() {
        for (name, traced) in [
            ("hsa_agent_get_info", false),
            ("hsa_queue_add_write_index_screlease", false),
            ("hsa_signal_cas_scacq_screl", false),
            ("hsa_signal_load_relaxed", false),
            ("hsa_signal_wait_relaxed", true),
            ("hsa_signal_group_wait_any_scacquire", true),
            ("hsa_signal_create", true),
            ("hsa_amd_memory_async_copy", true),
        ] {
            assert_eq!(is_traced_by_default(name), traced, "{name}");
        }
    }
}
