//! The event of a kernel or copy, with what it inherits from its launch.

use super::arrows::Launch;
use super::output::EventArgs;
use super::projection::DeviceSpan;
use super::replays::{Piece, PieceLayers};
use super::{Common, Emit, EventOutput};
use crate::event::{Argument, Event, Slice, Value, argument};
use crate::spool::record::{Audience, Names, RawLabel, Work};
use crate::sys::clock::LATEST_NANOS;

/// `launch` is the serial of its launch, and `offset` the correction of its times.
#[inline(always)]
pub(super) fn emit<N: Names, E: Emit>(
    work: &Work,
    label: RawLabel<'_>,
    launch: Option<u64>,
    offset: i64,
    common: &mut Common,
    out: &mut EventOutput<'_, N, E>,
) {
    let Common {
        launches,
        tracks,
        projections,
        replays,
        report,
        now,
        ..
    } = common;
    let (launch, flow_in) = launch.and_then(|serial| launches.release(serial)).unzip();
    let flow_in = flow_in.flatten();

    let shifted = work.start.saturating_add_signed(offset).min(LATEST_NANOS);
    // Perfetto drops an arrow that does not point forward.
    let start = shifted.max(launch.map_or(0, |launch| launch.began().saturating_add(1)));
    let start = start.min(LATEST_NANOS);
    let end = start
        .saturating_add(work.end - work.start)
        .min(LATEST_NANOS);
    let duration = end - start;
    let stream = launch.and_then(Launch::stream_number);

    let (category, name, own_args) = label.decode(out.names);
    let mut args = EventArgs::default();
    args.push_some(argument::CORR_ID, work.correlation);
    args.push(Argument::new(argument::DEVICE, work.queue.device));
    args.push(Argument::new(argument::QUEUE, work.queue.queue));
    args.push_some(argument::STREAM, stream);
    args.push_some(argument::GRAPH_ID, work.replay.map(|replay| replay.graph));
    let mut layers = PieceLayers::default();
    for (audience, arg) in own_args {
        match (audience, arg.value) {
            (Audience::Layers, Value::Unsigned(instance)) => layers.add_instance(instance),
            (Audience::Layers, Value::Text(names)) => {
                layers.names = names;
                args.push(arg);
            }
            _ => args.push(arg),
        }
    }
    let device = work.queue.device;
    let span = DeviceSpan { device, start, end };
    if let Some(launch) = launch {
        let own = args.0.len();
        for (_, arg) in launch.inherited_args().decode(out.names).2 {
            if args.0[..own].iter().all(|known| known.key != arg.key) {
                args.push(arg);
            }
        }
        args.push_some(argument::EXTERNAL_ID, launch.external());
        projections.work_emitted(launch, span, *now);
    }
    if start != shifted {
        args.push(Argument::new(argument::CLAMPED_NS, start - shifted));
        report.clamped += 1;
    }

    report.count_work(category);
    report.unlinked += u64::from(flow_in.is_none());
    report.shifted += u64::from(offset != 0);
    report.max_shift_ns = report.max_shift_ns.max(offset.unsigned_abs());

    let shown_stream = stream.filter(|_| work.by_stream);
    let (track, lane) = tracks.place_work(work.queue, shown_stream, start..end, out.sink);
    let slice = Slice {
        track,
        lane,
        category,
        name,
        start,
        duration,
        args: &args.0,
        flow_out: None,
        flow_in,
    };
    out.sink.emit(Event::Slice(&slice));
    if let Some(key) = work.replay {
        let piece = Piece {
            key,
            correlation: work.correlation,
            span,
            layers: &layers,
            depth: launch.map_or(0, Launch::range_count),
        };
        replays.add(&piece, tracks, out.sink);
    }
}
