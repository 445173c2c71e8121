//! Adds the critical path to a trace, as a track.

use std::io;

use super::node::Activity;
use super::{CATEGORY, CriticalPath};
use crate::event::{Argument, Event, Sink, Slice, Track, TrackId, TrackKind};
use crate::offline::analysis::process_name::ProcessName;

/// A [`Sink`] that passes the path's trace on, with one more track in the process where the path
/// ends. A path that the trace already shows is left out.
pub(crate) struct Annotator<'a> {
    path: &'a mut CriticalPath,
    out: &'a mut dyn Sink,
    /// The process that has yet to get the track.
    owner: Option<TrackId>,
}

impl<'a> Annotator<'a> {
    pub(crate) fn new(path: &'a mut CriticalPath, out: &'a mut dyn Sink) -> io::Result<Self> {
        let mut owner = None;
        if path.steps.len() > 0 {
            let last = path.steps.get(0)?;
            owner = Some(path.table.processes[path.table.get(last.track).process].track);
        }
        Ok(Self { path, out, owner })
    }

    fn write_path(&mut self, process: TrackId) -> io::Result<()> {
        let CriticalPath {
            names,
            table,
            steps,
            ..
        } = self.path;
        // Ids are handed out upwards from the process's, and lanes use the upper half.
        let mut id = TrackId(process.0 ^ 1 << 31);
        while table.index(id).is_ok() {
            id.0 = id.0.wrapping_add(1);
        }
        self.out.event(Event::Track(&Track {
            id,
            parent: Some(process),
            name: "Critical path".to_owned(),
            kind: TrackKind::Other,
        }))?;
        let processes: Vec<_> = (table
            .processes
            .iter()
            .map(|process| ProcessName::of(process).to_string()))
        .collect();
        for index in (0..steps.len()).rev() {
            let step = steps.get(index)?;
            if step.start == step.end {
                continue;
            }
            let known = table.get(step.track);
            let name = match (step.activity, step.name) {
                (Activity::Queued, _) => "(queued)",
                (_, Some(name)) => &names[name].text,
                (_, None) => "(untraced)",
            };
            self.out.event(Event::Slice(&Slice {
                track: id,
                lane: 0,
                category: CATEGORY,
                name,
                start: step.start,
                duration: step.end - step.start,
                args: &[
                    Argument::new("kind", step.activity.label()),
                    Argument::new("process", &processes[known.process]),
                    Argument::new("track", &known.track.name),
                ],
                flow_out: None,
                flow_in: None,
            }))?;
        }
        Ok(())
    }
}

impl Sink for Annotator<'_> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        if matches!(event, Event::Slice(slice) if slice.category == CATEGORY) {
            return Ok(());
        }
        self.out.event(event)?;
        match event {
            Event::Track(track) if self.owner == Some(track.id) => {
                self.owner = None;
                self.write_path(track.id)
            }
            _ => Ok(()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
