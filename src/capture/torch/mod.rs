//! PyTorch's operators and `record_function` ranges, through the callbacks that its own profiler uses.

mod abi;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::global::Global;
use super::roctx::{LooseRange, Markers};
use super::scope::{Open, Scope};
use super::{Session, catch_panic};
use crate::event::category;
use crate::sys;
use crate::sys::library::{Library, LoadCounts};
use crate::tracer::{Category, Source};
use abi::{Context, Functions, RecordFunction};

static TORCH: Global<Torch> = Global::new();
/// Set once PyTorch has been found, and `None` if it was declined. A forked child inherits the
/// callbacks, and so must not add them again.
static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();

struct Torch {
    session: &'static Session,
    operators: Category,
    /// How many libraries had been loaded at the last search.
    searched_at: AtomicU64,
}

pub(super) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    TORCH.install(Torch {
        session,
        operators: session.recorder.category(category::CPU_OP),
        searched_at: AtomicU64::new(0),
    })
}

impl Source for Torch {
    fn start(&self) {
        if self.operators.is_admitted() {
            search();
            self.session.on_hip_call.get_or_init(|| search);
        }
    }
}

/// A program may load PyTorch after it has started the runtime.
fn search() {
    let Some(torch) = TORCH.get().filter(|_| FUNCTIONS.get().is_none()) else {
        return;
    };
    let loaded = LoadCounts::now().loaded;
    if torch.searched_at.swap(loaded, Relaxed) == loaded {
        return;
    }
    let Some(library) = Library::find(abi::LIBRARY) else {
        return;
    };
    let found = Functions::of(&library);
    if FUNCTIONS.set(found.ok()).is_err() {
        return;
    }
    match found {
        Ok(functions) => {
            functions.add(
                &[abi::FUNCTION, abi::BACKWARD_FUNCTION],
                start::<false>,
                end,
            );
            functions.add(&[abi::USER_SCOPE], start::<true>, end);
        }
        Err(symbol) => sys::say(&format!(
            "PyTorch's operators are not traced, as {} lacks {}",
            library.path,
            symbol.to_string_lossy()
        )),
    }
}

/// `None` once the end has taken it.
type Begun = Option<Scope>;

fn begin(torch: &'static Torch, is_range: bool, name: &str) -> Begun {
    let markers = Markers::of_the_run()?;
    let scope = Scope::begin(|| match is_range {
        true => Open::Range(LooseRange::begin(markers, name, &[])),
        false => {
            let slice = torch.operators.slice(name).begin();
            Open::Slice(&torch.operators, slice.into_key())
        }
    });
    if scope.is_none() {
        torch.session.recorder.spool.count_loss();
    }
    scope
}

unsafe extern "C" fn start<const IS_RANGE: bool>(
    result: *mut *mut Context<Begun>,
    function: *const RecordFunction,
) -> *mut *mut Context<Begun> {
    let context = catch_panic(None, || {
        let torch = TORCH.get().filter(|torch| torch.session.is_open())?;
        // A range counts during a pause too, as it may open a window.
        if !IS_RANGE && !torch.operators.is_enabled() {
            return None;
        }
        // SAFETY: PyTorch has passed the function.
        let name = unsafe { (*FUNCTIONS.get()?)?.name_of(function) };
        Some(Context::new(begin(
            torch,
            IS_RANGE,
            &name.to_string_lossy(),
        )))
    });
    // SAFETY: it is the caller's room for the result.
    unsafe { result.write(context.unwrap_or_default()) };
    result
}

unsafe extern "C" fn end(_: *const RecordFunction, context: *mut Context<Begun>) {
    // SAFETY: it is what `start` returned, and PyTorch has not yet deleted it.
    if let Some(scope) = unsafe { context.as_mut() }.and_then(|it| it.data.take()) {
        catch_panic((), || scope.end());
    }
}
