//! The options that choose a part of a trace, for `cut` and the analyses alike.

use std::str::FromStr;
use std::time::Duration;

use crate::capture::options::units::parse_duration;
use crate::event::Sink;
use crate::offline::edit::Rereadable;
use crate::offline::edit::cut::{
    self, Edge, Kept, Occurrences, RangeChoice, Selection, TimePoint, TimeSelection,
};
use crate::sys;
use crate::sys::clock::nanos_of;

const BY_TIME: &str = "A part, by time (whatever runs between the two)";
const BY_RANGE: &str = "A part, by range or call (what starts in it, and the device work launched)";

/// The arguments of which any one chooses a part.
pub(super) const CHOICES: [&str; 5] = ["start", "end", "start_marker", "end_marker", "range"];

#[derive(clap::Args, Default)]
pub(super) struct Window {
    /// Start at this time after the first event (1.5s, 200ms), share of the trace (25%), or
    /// timestamp (a bare number of nanoseconds)
    #[arg(long, value_name = "TIME", help_heading = BY_TIME)]
    start: Option<TimePoint>,

    /// End at this time, share or timestamp
    #[arg(long, value_name = "TIME", help_heading = BY_TIME)]
    end: Option<TimePoint>,

    /// Start with the first mark or range of this name
    #[arg(long, value_name = "NAME", help_heading = BY_TIME)]
    #[arg(conflicts_with = "start")]
    start_marker: Option<String>,

    /// End with the last mark or range of this name
    #[arg(long, value_name = "NAME", help_heading = BY_TIME)]
    #[arg(conflicts_with = "end")]
    end_marker: Option<String>,

    /// The first range or call of this name, in each process that has it. NAME:5 is the fifth,
    /// NAME:5-8 the fifth to eighth and NAME:5- all from the fifth. `*` stands for any text.
    #[arg(long, value_name = "NAME[:N[-M]]", help_heading = BY_RANGE)]
    #[arg(conflicts_with_all = ["start", "end", "start_marker", "end_marker"])]
    range: Option<String>,

    /// Which range of that name: the Nth, or the Nth to the Mth
    #[arg(long, value_name = "N[-M]", help_heading = BY_RANGE)]
    #[arg(requires = "range", conflicts_with_all = ["start", "end", "start_marker", "end_marker"])]
    occurrence: Option<Occurrences>,
}

impl Window {
    /// None if it is the whole trace.
    pub(super) fn selection(&self) -> Option<Selection> {
        let edge = |time: Option<TimePoint>, marker: &Option<String>| {
            time.map(Edge::Time).or(marker.clone().map(Edge::Marker))
        };
        let span = match (
            &self.range,
            edge(self.start, &self.start_marker),
            edge(self.end, &self.end_marker),
        ) {
            (Some(text), ..) => TimeSelection::Range(RangeChoice {
                text: text.clone(),
                occurrences: self.occurrence,
            }),
            (None, None, None) => return None,
            (None, from, to) => TimeSelection::Between(from, to),
        };
        Some(Selection {
            span,
            ..Selection::default()
        })
    }
}

/// Feeds a part of a trace to `out`.
pub(super) fn cut(
    input: &impl Rereadable,
    selection: &Selection,
    out: &mut dyn Sink,
) -> anyhow::Result<Kept> {
    let kept = cut::cut(input, selection, out)?;
    if let Some(remark) = &kept.remark {
        sys::say(remark);
    }
    Ok(kept)
}

impl FromStr for TimePoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_number = |text: &str| text.bytes().all(|byte| b"0123456789.".contains(&byte));
        let text = text.trim();
        let time = match text.strip_suffix('%').map(str::trim_end) {
            Some(share) if is_number(share) => match share.parse::<f64>() {
                Ok(share) if share > 100.0 => return Err("a share is at most 100%"),
                share => share.ok().map(Self::Percent),
            },
            _ if is_number(text) => text.parse().ok().map(Self::Absolute),
            _ => (parse_duration(text, Duration::ZERO).ok()).map(|it| Self::Relative(nanos_of(it))),
        };
        time.ok_or("expected a time such as 1.5s, 200ms or 25%, or a timestamp in ns")
    }
}

#[cfg(test)]
mod tests {
    use super::TimePoint;

    #[test]
    fn times_are_parsed_strictly_and_have_the_units_of_run() {
        assert_eq!("1.5s".parse(), Ok(TimePoint::Relative(1_500_000_000)));
        assert_eq!("2 min".parse(), Ok(TimePoint::Relative(120_000_000_000)));
        assert_eq!(
            "9007199254740993".parse(),
            Ok(TimePoint::Absolute((1 << 53) + 1))
        );
        for text in ["", "s", "-1s", "1.5", "1e3s", "101%", "1.2.3ms", "5 years"] {
            assert!(text.parse::<TimePoint>().is_err(), "{text}");
        }
        assert_eq!("250msec".parse(), Ok(TimePoint::Relative(250_000_000)));
        assert_eq!("12.5%".parse(), Ok(TimePoint::Percent(12.5)));
        for text in ["%", "-1%", "nan%", "1.5 "] {
            assert!(text.parse::<TimePoint>().is_err(), "{text}");
        }
    }
}
