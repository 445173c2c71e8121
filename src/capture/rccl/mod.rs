//! RCCL's collectives, sends and receives, through its profiler plugin.
//!
//! RCCL reports the operations of a kernel as one group, just after it has launched that kernel and
//! on the same thread. Only behind a graph may it report them from a stream's callback.

pub(super) mod abi;

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::global::Global;
use super::hip::thread_state::{self, LastLaunch};
use super::kernels::args::Args;
use super::runtime::{RCCL_PLUGIN_VARIABLE, is_tool_library};
use super::{Session, lock};
use crate::event::{Value, argument, category, name};
use crate::spool::record::{Arg, SliceKey};
use crate::sys;
use crate::tracer::{Category, OpenSlice, Source};
use abi::{Operation, Pattern};

static RCCL: Global<Rccl> = Global::new();

pub(super) struct Rccl {
    session: &'static Session,
    category: Category,
}

pub(super) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    RCCL.install(Rccl {
        session,
        category: session.recorder.category(category::RCCL_API),
    })
}

impl Source for Rccl {
    fn start(&self) {
        let plugin = std::env::var_os(RCCL_PLUGIN_VARIABLE).unwrap_or_default();
        let has_launcher = self.session.options.output.launcher.is_some();
        if self.category.is_admitted()
            && !has_launcher
            && !is_tool_library(plugin.as_encoded_bytes())
        {
            sys::say(&format!(
                "RCCL's collectives are not traced, as {RCCL_PLUGIN_VARIABLE} does not name this library"
            ));
        }
    }
}

/// What `init` says from version 4 on.
#[derive(Clone, Copy)]
pub(super) struct Membership {
    pub(super) hash: u64,
    pub(super) ranks: u32,
    pub(super) rank: u32,
}

/// One rank of a communicator.
pub(super) struct Communicator {
    membership: Option<Membership>,
    device: Option<u16>,
    /// How many sends and receives it has had with each peer. RCCL does not number them. `None`
    /// once a callback has reported one, which may have been a graph's.
    exchanged: Mutex<Option<FxHashMap<(bool, u32), u64>>>,
}

impl Communicator {
    /// RCCL does not count what it captures, and a callback does not say whether that is its case.
    fn sequence(&self, operation: &Operation, launch: LastLaunch) -> Option<u64> {
        match (operation.pattern, launch) {
            (_, LastLaunch::Captured) | (Pattern::Collective { .. }, LastLaunch::Never) => None,
            (Pattern::Collective { sequence, .. }, _) => Some(sequence),
            (Pattern::PointToPoint { .. }, LastLaunch::Never) => {
                *lock(&self.exchanged) = None;
                None
            }
            (Pattern::PointToPoint { peer }, _) => {
                let mut exchanged = lock(&self.exchanged);
                let is_send = operation.kind == name::SEND;
                let count = exchanged.as_mut()?.entry((is_send, peer)).or_default();
                Some(std::mem::replace(count, *count + 1))
            }
        }
    }
}

/// An operation with all that its communicator adds.
#[derive(Clone, Copy)]
struct Numbered {
    operation: Operation,
    membership: Option<Membership>,
    sequence: Option<u64>,
}

impl Numbered {
    /// A kernel has the kinds and bytes of all its operations, and the rest of its first.
    fn args<'a>(&self, kinds: &'a str, bytes: u64) -> Args<'a> {
        let Self {
            operation,
            membership,
            sequence,
        } = *self;
        let hash = operation.hash.or(membership.map(|it| it.hash));
        let mut args = Args::new();
        args.push(Arg::new(argument::COLLECTIVE, kinds));
        args.push(Arg::new(argument::COLLECTIVE_BYTES, bytes));
        args.extend(
            operation
                .datatype
                .map(|it| Arg::new(argument::DATATYPE, it)),
        );
        args.extend(hash.map(|it| Arg::new(argument::COMMUNICATOR, Value::Pointer(it))));
        args.push(Arg::new(argument::COMMUNICATOR_RANK, operation.rank));
        args.extend(membership.map(|it| Arg::new(argument::RANKS, it.ranks)));
        args.extend(sequence.map(|it| Arg::new(argument::SEQUENCE, it)));
        match operation.pattern {
            Pattern::Collective {
                root,
                algorithm,
                protocol,
                ..
            } => {
                let has_root = matches!(operation.kind, "Broadcast" | "Reduce");
                args.extend(has_root.then(|| Arg::new("root", root)));
                args.extend(algorithm.map(|it| Arg::new("algorithm", it)));
                args.extend(protocol.map(|it| Arg::new("protocol", it)));
            }
            Pattern::PointToPoint { peer } => args.push(Arg::new(argument::PEER, peer)),
        }
        args
    }
}

/// The operations of one kernel, so far.
struct Group {
    launch: LastLaunch,
    first: Option<Numbered>,
    kinds: String,
    count: u32,
    bytes: u64,
    /// That of the latest operation. It ends with the next one, so that they do not overlap.
    slice: Option<SliceKey>,
}

thread_local! {
    static GROUP: RefCell<Option<Group>> = const { RefCell::new(None) };
}

impl Rccl {
    /// `None` unless this process traces RCCL.
    pub(super) fn current() -> Option<&'static Self> {
        RCCL.get()
            .filter(|it| it.category.is_admitted() && it.session.is_open())
    }

    /// The instant tells a rank that never launched anything from one that is not in the trace.
    pub(super) fn join(&self, membership: Option<Membership>, version: u8) -> Communicator {
        let device = thread_state::current_device();
        let mut args = Args::new();
        if let Some(Membership { hash, ranks, rank }) = membership {
            args.push(Arg::new(argument::COMMUNICATOR, Value::Pointer(hash)));
            args.push(Arg::new(argument::COMMUNICATOR_RANK, rank));
            args.push(Arg::new(argument::RANKS, ranks));
        }
        args.extend(device.map(|it| Arg::new(argument::DEVICE, it)));
        args.push(Arg::new("plugin_version", version));
        self.category.slice("CommInit").args(&args).instant();
        Communicator {
            membership,
            device,
            exchanged: Mutex::new(Some(FxHashMap::default())),
        }
    }

    pub(super) fn start_group(&self) {
        // RCCL leaves a group open if it fails.
        self.stop_group();
        GROUP.set(Some(Group {
            launch: thread_state::take_last_launch(),
            first: None,
            kinds: String::new(),
            count: 0,
            bytes: 0,
            slice: None,
        }));
    }

    pub(super) fn add(&self, operation: Operation, communicator: &Communicator) {
        GROUP.with_borrow_mut(|group| {
            let Some(group) = group else { return };
            let numbered = Numbered {
                operation,
                membership: communicator.membership,
                sequence: communicator.sequence(&operation, group.launch),
            };
            let mut args = numbered.args(operation.kind, operation.bytes);
            args.extend(communicator.device.map(|it| Arg::new(argument::DEVICE, it)));
            args.extend((group.count > 0).then(|| Arg::new(argument::SHARES_KERNEL, true)));
            let is_captured = group.launch == LastLaunch::Captured;
            args.extend(is_captured.then(|| Arg::new(argument::CAPTURED, true)));
            self.category.end(OpenSlice::from_key(group.slice), &[]);
            group.slice = self
                .category
                .slice(operation.kind)
                .args(&args)
                .begin()
                .into_key();

            if !group
                .kinds
                .split(argument::KIND_SEPARATOR)
                .any(|it| it == operation.kind)
            {
                group
                    .kinds
                    .extend(group.first.map(|_| argument::KIND_SEPARATOR));
                group.kinds += operation.kind;
            }
            group.first.get_or_insert(numbered);
            group.count += 1;
            group.bytes = group.bytes.saturating_add(operation.bytes);
        });
    }

    pub(super) fn stop_group(&self) {
        let Some(group) = GROUP.take() else { return };
        self.category.end(OpenSlice::from_key(group.slice), &[]);
        if let (LastLaunch::Kernel(launch), Some(first)) = (group.launch, group.first) {
            let mut args = first.args(&group.kinds, group.bytes);
            args.extend((group.count > 1).then(|| Arg::new(argument::OPERATIONS, group.count)));
            self.session.recorder.describe_work(launch, &mut args);
        }
    }
}
