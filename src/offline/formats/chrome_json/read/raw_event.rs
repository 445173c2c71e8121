use serde::{Deserialize, Serialize};

use crate::offline::builder::SpanArgs;
use crate::offline::decimal;
use crate::offline::formats::left_out::LeftOut;
use crate::offline::formats::recording::Times;

/// TraceLens gives this and `rank` to every event of the ranks that it fuses.
const FUSED_PID: &str = "pid_raw";

/// One event as it stands in the file. What it lacks is empty.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct RawEvent {
    pub(super) phase: String,
    pub(super) category: String,
    pub(super) name: String,
    pub(super) pid: String,
    pub(super) tid: String,
    pub(super) id: String,
    pub(super) time: String,
    pub(super) duration: String,
    pub(super) args: SpanArgs,
}

impl RawEvent {
    /// An event that has none is counted.
    pub(super) fn times(&self, left_out: &mut LeftOut) -> Option<Times> {
        let duration = match self.phase.as_str() {
            "X" => decimal::nanos(&self.duration),
            _ => Some(0),
        };
        let times = (decimal::nanos(&self.time).zip(duration))
            .and_then(|(start, duration)| Times::new(start, start + duration));
        if times.is_none() {
            left_out.add("events whose time is missing, negative or no number", 1);
        }
        times
    }

    /// Each argument of a `C` event is a counter of its own. Gives their names and values.
    pub(super) fn counters(&self, left_out: &mut LeftOut) -> Vec<(String, f64)> {
        let is_fused = self.args.has(FUSED_PID);
        let mut counters = Vec::new();
        for (key, value) in &self.args.0 {
            if is_fused && (key == "rank" || key.ends_with("_raw")) {
                continue;
            }
            let Ok(value) = value.value().to_string().parse() else {
                left_out.add("counter values that are no number", 1);
                continue;
            };
            let series = if key == "value" { "" } else { key };
            let mut words = vec![self.name.as_str(), &self.id, series];
            words.retain(|word| !word.is_empty());
            counters.push((words.join(" "), value));
        }
        counters
    }
}
