//! PyTorch's operators and `record_function` ranges, through the callbacks that its own profiler uses.

mod abi;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use super::global::Global;
use super::roctx::{LooseRange, Markers};
use super::{Session, catch_panic, lock};
use crate::event::category;
use crate::spool::record::{Arg, SliceKey};
use crate::sys;
use crate::sys::library::{Library, LoadCounts};
use crate::tracer::{Category, OpenSlice, Source};
use abi::{Context, Functions, RecordFunction};

/// Deeper ones are counted as lost. The rest of a thread's depth is for the calls inside.
const MAX_OPEN: usize = 96;
/// On a range that another thread ended. It lasts until its own thread's next operator.
const ENDED_ELSEWHERE: &str = "ended_on_another_thread";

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

enum Open {
    Operator(&'static Torch, Option<SliceKey>),
    Range(LooseRange),
}

/// Only its own thread can end a slice, but a future may end a range on any.
#[derive(Default)]
struct Thread {
    /// Only the thread itself changes this.
    open_count: AtomicUsize,
    ended_elsewhere: Mutex<Vec<Open>>,
    has_ended_elsewhere: AtomicBool,
}

thread_local! {
    static THREAD: Arc<Thread> = Arc::default();
}

impl Thread {
    fn end(&self, open: Open, args: &[Arg<'_>]) {
        self.open_count
            .store(self.open_count.load(Relaxed) - 1, Relaxed);
        match open {
            Open::Operator(torch, key) => torch.operators.end(OpenSlice::from_key(key), args),
            Open::Range(range) => range.end(args),
        }
    }

    fn catch_up(&self) {
        if self.has_ended_elsewhere.load(Acquire) {
            self.has_ended_elsewhere.store(false, Relaxed);
            for open in std::mem::take(&mut *lock(&self.ended_elsewhere)) {
                self.end(open, &[Arg::new(ENDED_ELSEWHERE, true)]);
            }
        }
    }
}

/// A slice with its thread, until the end takes it.
type Begun = Option<(Open, Arc<Thread>)>;

fn begin(torch: &'static Torch, is_range: bool, name: &str) -> Begun {
    let thread = THREAD.try_with(Arc::clone).ok()?;
    thread.catch_up();
    let count = thread.open_count.load(Relaxed);
    if count == MAX_OPEN {
        torch.session.recorder.spool.count_loss();
        return None;
    }
    let open = match is_range {
        true => Open::Range(LooseRange::begin(Markers::current()?, name)),
        false => Open::Operator(torch, torch.operators.slice(name).begin().into_key()),
    };
    thread.open_count.store(count + 1, Relaxed);
    Some((open, thread))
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
    let Some((open, thread)) = (unsafe { context.as_mut() }).and_then(|it| it.data.take()) else {
        return;
    };
    catch_panic((), || {
        if THREAD.try_with(|own| Arc::ptr_eq(own, &thread)) == Ok(true) {
            thread.end(open, &[]);
        } else {
            lock(&thread.ended_elsewhere).push(open);
            thread.has_ended_elsewhere.store(true, Release);
        }
    });
}
