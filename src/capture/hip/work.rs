//! A kernel or copy that HIP has reported, and the slice that it becomes with what its node adds.

use std::ffi::CStr;
use std::ops::Range;

use roctracer_sys::activity_record_t;
use roctracer_sys::hip as sys;

use super::Hip;
use crate::capture::Session;
use crate::capture::graphs::reported::Piece;
use crate::capture::graphs::{ClassKey, Identity, NodeWork, Replay};
use crate::capture::kernels::args::Args;
use crate::capture::kernels::blit::Blit;
use crate::capture::kernels::names::{SliceName, Symbol};
use crate::capture::kernels::resources::Resources;
use crate::spool::Urgency;
use crate::spool::record::{Arg, Name, ReplayKey, Text};
use crate::sys::clock::Timestamp;
use crate::tracer::{Category, CorrelationId, Queue};

/// What any record says.
pub(super) struct Place {
    pub(super) queue: Queue,
    pub(super) launch: Option<CorrelationId>,
    pub(super) time: Range<Timestamp>,
    /// It came late and in a burst, on a thread that may wait.
    pub(super) is_buffered: bool,
}

impl Place {
    #[inline]
    pub(super) fn record(
        &self,
        session: &Session,
        category: &Category,
        name: Text<'_>,
        args: &[Arg<'_>],
        replay: Option<ReplayKey>,
    ) {
        let mut work = (category.work(&self.queue, name).args(args))
            .launched_by(self.launch)
            .in_replay(replay)
            .by_stream(!session.options.content.group_by_queue);
        if !self.is_buffered {
            work = work.reported_by_runtime(Urgency::CannotWait);
        }
        work.record(self.time.clone());
    }
}

pub(super) enum WorkKind {
    Kernel(SliceName, Option<Resources>),
    Copy {
        /// What it is called unless its node knows better.
        name: Name,
        /// Set where that name may have the wrong direction: whether the copy is rectangular.
        may_be_misnamed: Option<bool>,
        bytes: Option<u64>,
    },
}

impl WorkKind {
    pub(super) fn unnamed(placeholder: &str) -> Self {
        Self::Kernel(SliceName::Spelled(placeholder.into()), None)
    }

    /// HIP reports a graph's copies and fills as the kernels that it runs them with.
    #[inline]
    pub(super) fn of_dispatch(session: &Session, symbol: Option<&CStr>) -> Self {
        let symbol = symbol.unwrap_or_default().to_bytes();
        let Some(blit) = Blit::of(symbol) else {
            let symbol = Symbol::new(symbol);
            let resources = session.code_objects.by_symbol.get(symbol);
            return Self::Kernel(session.kernel_names.of_symbol(symbol), resources);
        };
        Self::Copy {
            name: blit.name(session, None),
            may_be_misnamed: blit.is_buffer_copy().then(|| blit.is_rectangular()),
            bytes: None,
        }
    }

    pub(super) fn of_copy(hip: &Hip, record: &activity_record_t, bytes: u64) -> Self {
        let names = &hip.session.copy_names;
        let may_be_misnamed = match record.kind {
            sys::COMMAND_COPY_DEVICE_TO_DEVICE => Some(false),
            sys::COMMAND_COPY_DEVICE_TO_DEVICE_2D => Some(true),
            _ => None,
        };
        let corrected = (hip.copies.take_direction(record).zip(may_be_misnamed))
            .map(|(direction, is_rectangular)| names.of(direction, is_rectangular));
        Self::Copy {
            name: (corrected.or_else(|| hip.copies.name_of(record.kind)))
                .unwrap_or(names.undirected),
            may_be_misnamed,
            bytes: (bytes != 0).then_some(bytes),
        }
    }
}

pub(super) struct HipWork {
    pub(super) place: Place,
    pub(super) kind: WorkKind,
    pub(super) is_of_a_packet: bool,
}

impl Piece for HipWork {
    #[inline]
    fn class(&self, session: &Session) -> ClassKey {
        match &self.kind {
            WorkKind::Kernel(name, _) => ClassKey::Kernel(name.interned(), None),
            WorkKind::Copy { name, .. } if *name == session.copy_names.fill => ClassKey::Fill,
            WorkKind::Copy { .. } => ClassKey::Copy,
        }
    }

    fn start(&self) -> Timestamp {
        self.place.time.start
    }

    fn is_of_a_packet(&self) -> bool {
        self.is_of_a_packet
    }

    fn forget_name(&mut self) {
        self.kind = WorkKind::unnamed("(kernel of a graph)");
    }

    fn extend_to_end_of(&mut self, later: &Self) {
        self.place.time.end = later.place.time.end;
    }

    #[inline]
    fn record(&self, session: &Session, replay: Option<&Replay>, node: Option<&Identity>) -> bool {
        let mut args = Args::new();
        let planned = node.map(|node| node.work);
        let (category, name) = match &self.kind {
            WorkKind::Kernel(name, resources) => {
                let keys = &session.kernel_keys;
                if let Some(resources) = resources {
                    keys.add_resources(*resources, &mut args);
                }
                if let Some(NodeWork::Kernel {
                    shape,
                    dynamic_lds_bytes,
                    ..
                }) = planned
                {
                    if let Some(shape) = shape {
                        let [grid, workgroup] =
                            [shape.grid, shape.workgroup].map(|it| it.map(u64::from));
                        keys.add_shape(grid, workgroup, &mut args);
                    }
                    let bytes = dynamic_lds_bytes.filter(|&bytes| bytes > 0);
                    args.extend(bytes.map(|bytes| Arg::new(keys.dynamic_lds_bytes, bytes)));
                }
                (&session.kernels, name.text())
            }
            &WorkKind::Copy {
                name,
                may_be_misnamed,
                bytes,
            } => {
                let bytes = bytes.or(planned.and_then(NodeWork::bytes));
                args.extend(bytes.map(|bytes| Arg::new(session.copy_bytes, bytes)));
                let name = match (planned, may_be_misnamed) {
                    (
                        Some(NodeWork::Copy {
                            direction: Some(direction),
                            ..
                        }),
                        Some(is_rectangular),
                    ) => session.copy_names.of(direction, is_rectangular),
                    _ => name,
                };
                (&session.copies, name.into())
            }
        };
        if let Some((replay, node)) = replay.zip(node) {
            replay.describe(node, session, &mut args);
        }
        let key = replay.map(|replay| replay.key);
        self.place.record(session, category, name, &args, key);
        category.is_admitted()
    }
}
