//! Writes events as Chrome JSON, one to a line.

mod lines;
mod rows;
mod text;

use std::io::{self, Write};

use self::lines::Lines;
use self::rows::{PidAndTid, Rows};
use self::text::{JsonString, Micros, write_value};
use super::conventions::{self, LAUNCH_FLOW, REPORT_METADATA};
use super::ids::{IdFilter, RecentFlows};
use crate::event::{Event, FlowId, FlowSet, Sample, Sink, Slice, TrackKind, Value, argument};

/// Each process has this many bits of flow ids, and JavaScript's numbers have 53.
const FLOW_BITS: u32 = 36;
/// Past this many flows, work that comes over 100,000 flows after its launch may lose its arrow.
const MAX_NAMED_FLOWS: usize = 1 << 25;
const SPARE_FLOWS: u64 = 1 << 52;

/// A [`Sink`] that streams JSON. [`JsonWriter::finish`] completes the document.
pub(crate) struct JsonWriter<W> {
    lines: Lines<W>,
    rows: Rows,
    flow_ids: RecentFlows<u64>,
    used_flow_ids: IdFilter,
    /// The flows that go by their correlation id, for work that comes long after its launch.
    named_by_correlation: FlowSet,
}

impl<W: Write> JsonWriter<W> {
    pub(crate) fn new(out: W) -> Self {
        Self {
            lines: Lines::new(out),
            rows: Rows::default(),
            flow_ids: RecentFlows::default(),
            used_flow_ids: IdFilter::default(),
            named_by_correlation: FlowSet::default(),
        }
    }

    pub(crate) fn finish(self) -> io::Result<W> {
        self.lines.close()
    }

    fn slice(&mut self, slice: &Slice<'_>, is_instant: bool) -> io::Result<()> {
        let place = self.rows.place(slice.track, slice.lane, &mut self.lines)?;
        let PidAndTid { pid, tid, .. } = place;
        let name = conventions::their_name(slice.name, slice.category);
        let category = JsonString(conventions::their_category(slice.category, &name));
        let name = JsonString(&name);
        let start = Micros(slice.start);
        let out = self.lines.next()?;
        (if is_instant {
            write!(out, r#"{{"ph":"i","s":"t""#)
        } else {
            write!(out, r#"{{"ph":"X","dur":{}"#, Micros(slice.duration))
        })?;
        write!(
            out,
            r#","ts":{start},"pid":{pid},"tid":{tid},"cat":{category},"name":{name},"args":{{"#
        )?;
        write_args(out, slice, place)?;
        out.write_all(b"}}")?;

        let ends = [
            (slice.flow_out, r#""s""#),
            (slice.flow_in, r#""f","bp":"e""#),
        ];
        for (flow, phase) in ends {
            if let Some(flow) = flow {
                let id = self.flow_id(flow, slice, place);
                write!(
                    self.lines.next()?,
                    r#"{{"ph":{phase},"id":{id},"ts":{start},"pid":{pid},"tid":{tid},"cat":"{LAUNCH_FLOW}","name":"{LAUNCH_FLOW}"}}"#
                )?;
            }
        }
        Ok(())
    }

    /// The correlation id, as in PyTorch's files, unless another flow has had that.
    fn flow_id(&mut self, flow: FlowId, slice: &Slice<'_>, place: PidAndTid) -> u64 {
        if let Some(known) = self.flow_ids.get(flow.0) {
            return known;
        }
        let by_correlation = (slice.arg(argument::CORR_ID).and_then(Value::as_u64))
            .filter(|id| id >> FLOW_BITS == 0)
            .map(|id| u64::from(place.process_index) << FLOW_BITS | id);
        let id = match by_correlation {
            Some(id) if self.named_by_correlation.contains(flow) => id,
            Some(id) if !self.used_flow_ids.may_hold(id) => {
                self.used_flow_ids.insert(id);
                self.named_by_correlation.insert(flow);
                self.named_by_correlation.trim(MAX_NAMED_FLOWS);
                id
            }
            _ => SPARE_FLOWS | (flow.0 % SPARE_FLOWS),
        };
        self.flow_ids.insert(flow.0, id);
        id
    }

    fn sample(&mut self, sample: Sample) -> io::Result<()> {
        let (pid, track) = self.rows.owner(sample.track)?;
        let unit =
            (conventions::UNITS.iter()).find(|unit| track.kind == TrackKind::Counter(unit.1));
        let unit = unit.map_or("", |unit| unit.0);
        let name = JsonString(&track.name);
        let time = Micros(sample.time);
        let out = self.lines.next()?;
        write!(
            out,
            r#"{{"ph":"C","ts":{time},"pid":{pid},"tid":{pid},"cat":"{unit}","name":{name},"args":{{"value":"#
        )?;
        write_value(out, sample.value.into())?;
        out.write_all(b"}}")
    }
}

fn write_args(out: &mut impl Write, slice: &Slice<'_>, place: PidAndTid) -> io::Result<()> {
    // PyTorch's tools know device work by these.
    let implied = (place.work.iter())
        .flat_map(|&(device, stream)| [(argument::DEVICE, device), (argument::STREAM, stream)])
        .filter(|(key, _)| slice.arg(key).is_none())
        .map(|(key, number)| (key, Value::from(number)));
    let args = slice.args.iter().map(|arg| (arg.key, arg.value));
    for (index, (key, value)) in args.chain(implied).enumerate() {
        let key = match value {
            Value::Unsigned(_) | Value::Signed(0..) => {
                conventions::their_key(key, slice.category, place.work.is_some())
            }
            _ => key,
        };
        write!(
            out,
            "{}{}:",
            if index == 0 { "" } else { "," },
            JsonString(key)
        )?;
        match value {
            Value::Text(list) if conventions::is_list(key) && text::is_list(list) => {
                out.write_all(list.as_bytes())?;
            }
            _ => write_value(out, value)?,
        }
    }
    Ok(())
}

impl<W: Write> Sink for JsonWriter<W> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Track(track) => self.rows.track(track, &mut self.lines),
            Event::Slice(slice) => self.slice(slice, false),
            Event::Instant(slice) => self.slice(slice, true),
            Event::Sample(sample) => self.sample(sample),
            Event::Finished(process, report) if report.lost > 0 => {
                let (pid, _) = self.rows.owner(process)?;
                let args = serde_json::json!({ "lost": report.lost });
                self.lines.metadata(REPORT_METADATA, pid, pid, &args)
            }
            Event::Finished(..) | Event::TrackClosed(_) => Ok(()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.lines.flush()
    }
}
