//! Which part of the run is kept.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::units::{parse_duration, parse_size};
use super::{RunOptions, Setting, Takes, setting};
use crate::tracer::Builder;
use crate::writer::retention::plan::{MIN_BYTES, Period, Plan, Retention};

const DEFAULT_RECORDER_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Keep {
    pub(crate) plan: Plan,
    start_paused: bool,
    period_unit: Option<Duration>,
    pub(crate) selected_regions: bool,
    pub(crate) regions_nest: bool,
    /// A pattern of names, and which occurrences to record, counting from 1.
    pub(crate) range: Option<(String, RangeInclusive<u64>)>,
    /// A pattern of names, and how long such a range may take.
    pub(crate) slow: Option<(String, Duration)>,
    /// The flag that chose the retention, which no other flag may then change.
    sized_by: Option<&'static str>,
    max_files: Option<NonZeroU32>,
    snapshot_interval: Option<Duration>,
}

impl Keep {
    pub(super) fn apply(&self, mut builder: Builder) -> Builder {
        builder.plan = self.plan.clone();
        builder.max_files = self.max_files;
        builder.snapshot_interval = self.snapshot_interval.unwrap_or(builder.snapshot_interval);
        builder.start_paused(self.start_paused)
    }

    /// Whether the user asked for only some stretches of the run.
    pub(crate) fn has_windows(&self) -> bool {
        self.start_paused
            || self.selected_regions
            || self.range.is_some()
            || !self.plan.periods.is_empty()
    }

    fn set_size(
        &mut self,
        flag: &'static str,
        text: &str,
        retention: fn(u64) -> Retention,
    ) -> Result<(), String> {
        if let Some(other) = self.sized_by.replace(flag) {
            return Err(format!("it cannot be combined with --{other}"));
        }
        let bytes = parse_size(text, 1 << 20)?;
        if bytes < MIN_BYTES {
            return Err(format!("expected at least {}K", MIN_BYTES >> 10));
        }
        self.plan.retention = retention(bytes);
        Ok(())
    }
}

fn set_periods(RunOptions { keep, .. }: &mut RunOptions, text: &str) -> Result<(), String> {
    if keep.start_paused {
        return Err(
            "it cannot be combined with --start-paused, as `rocfetto start` ends the periods"
                .into(),
        );
    }
    let unit = keep.period_unit.unwrap_or(Duration::from_secs(1));
    let parse = |text: &str| {
        let expected = "expected DELAY:DURATION:REPEAT, such as 10:2:1 or 0:500ms:0";
        let [delay, duration, repeat] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err(expected.to_owned());
        };
        Ok(Period {
            delay: parse_duration(delay, unit)?,
            duration: Some(parse_duration(duration, unit)?)
                .filter(|duration| !duration.is_zero())
                .ok_or("expected a duration above zero")?,
            repeat: repeat.parse().map_err(|_| expected)?,
        })
    };
    let texts = text.split([' ', ',']).filter(|text| !text.is_empty());
    let periods: Vec<_> = texts.map(parse).collect::<Result<_, _>>()?;
    if periods.iter().rev().skip(1).any(|it| it.repeat == 0) {
        return Err("only the last period can repeat for ever".into());
    }
    keep.plan.periods = periods;
    Ok(())
}

/// `NAME`, `NAME:N`, `NAME:N-M` or `NAME:N-`. A name may have colons of its own.
fn parse_range(text: &str) -> Result<(String, RangeInclusive<u64>), String> {
    let is_count = |count: &str| {
        count.starts_with(|c: char| c.is_ascii_digit())
            && count.chars().all(|c| c.is_ascii_digit() || c == '-')
    };
    let split = text.rsplit_once(':').filter(|(_, count)| is_count(count));
    let (name, count) = split.unwrap_or((text, "1-"));
    let (first, last) = count.split_once('-').unwrap_or((count, count));
    let last = if last.is_empty() {
        Ok(u64::MAX)
    } else {
        last.parse()
    };
    match (first.parse(), last) {
        (Ok(first @ 1..), Ok(last)) if first <= last && !name.is_empty() => {
            Ok((name.into(), first..=last))
        }
        _ => Err("expected NAME, NAME:N, NAME:N-M or NAME:N-, counting from 1".into()),
    }
}

fn set_slow(RunOptions { keep, .. }: &mut RunOptions, text: &str) -> Result<(), String> {
    let split = text.rsplit_once(':').filter(|(name, _)| !name.is_empty());
    let (name, limit) = split.ok_or("expected NAME:TIME, such as request:250ms")?;
    keep.slow = Some((name.into(), parse_duration(limit, Duration::from_secs(1))?));
    match keep.plan.retention {
        Retention::Everything => keep.plan.retention = Retention::Newest(DEFAULT_RECORDER_BYTES),
        Retention::Newest(_) => {}
        _ => return Err("it needs the flight recorder, not a limit on the file's size".into()),
    }
    Ok(())
}

pub(super) const SETTINGS: &[Setting] = &[
    setting(
        "start-paused",
        "Record nothing until `rocfetto start`",
        Takes::Switch(|options, on| options.keep.start_paused = on),
    ),
    setting(
        "collection-period-unit",
        "What a bare number in -P counts: hour, min, sec, msec, usec or nsec [default: sec]",
        Takes::Text("UNIT", |options, text| {
            let unit = parse_duration(&format!("1{text}"), Duration::ZERO).ok();
            let unit = unit.filter(|_| text.starts_with(char::is_alphabetic));
            let unit = unit.ok_or("expected hour, min, sec, msec, usec or nsec")?;
            options.keep.period_unit = Some(unit);
            Ok(())
        }),
    ),
    setting(
        "collection-period",
        "Wait, then record, so many times (0 is for ever); commas separate further periods",
        Takes::Text("DELAY:DURATION:REPEAT", set_periods),
    )
    .short('P'),
    setting(
        "selected-regions",
        "Record only between roctxProfilerResume and roctxProfilerPause",
        Takes::Switch(|options, on| options.keep.selected_regions = on),
    ),
    setting(
        "selected-regions-ref-count",
        "As --selected-regions, and record until every resume has had its pause",
        Takes::Switch(|options, on| {
            options.keep.regions_nest = on;
            options.keep.selected_regions |= on;
        }),
    ),
    setting(
        "range",
        "Record only during the roctx ranges of this name, or the Nth to Mth of them; * stands for any text",
        Takes::Text("NAME[:N[-M]]", |options, text| {
            parse_range(text).map(|range| options.keep.range = Some(range))
        }),
    ),
    setting(
        "flight-recorder",
        "Keep only the newest SIZE of the trace, such as 64M, and write it at the end, at a crash, or on `rocfetto snapshot`",
        Takes::Text("SIZE", |RunOptions { keep, .. }, text| {
            keep.set_size("flight-recorder", text, Retention::Newest)
        }),
    ),
    setting(
        "rotate",
        "Write files of about this size, such as 200M, that each open alone",
        Takes::Text("SIZE", |RunOptions { keep, .. }, text| {
            keep.set_size("rotate", text, Retention::Rotate)
        }),
    ),
    setting(
        "max-files",
        "With --rotate, keep only the newest N files",
        Takes::Text("N", |RunOptions { keep, .. }, text| {
            keep.max_files = Some(text.parse().map_err(|_| "expected a number above zero")?);
            match keep.plan.retention {
                Retention::Rotate(_) => Ok(()),
                _ => Err("it needs --rotate".into()),
            }
        }),
    ),
    setting(
        "size-limit",
        "Stop writing when the trace has this size, and count the rest as lost",
        Takes::Text("SIZE", |RunOptions { keep, .. }, text| {
            keep.set_size("size-limit", text, Retention::Oldest)
        }),
    ),
    setting(
        "snapshot-if-slow",
        "Write a snapshot when a roctx range of this name has taken longer than TIME; implies --flight-recorder 64M",
        Takes::Text("NAME:TIME", set_slow),
    ),
    setting(
        "snapshot-interval",
        "The least time between two snapshots that a run takes by itself [default: 60s]",
        Takes::Text("TIME", |RunOptions { keep, .. }, text| {
            keep.snapshot_interval = Some(parse_duration(text, Duration::from_secs(1))?);
            Ok(())
        }),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Keep, String> {
        let lookup = |name: &str| {
            let mut given = variables.iter();
            let found = given.find(|(own, _)| name.strip_prefix("ROCFETTO_") == Some(own));
            found.map(|(_, value)| value.into())
        };
        RunOptions::read(lookup)
            .map(|options| options.keep)
            .map_err(|refusal| refusal.reason)
    }

    #[test]
    fn a_range_has_a_name_and_perhaps_occurrences() {
        let range = |name: &str, occurrences| Ok((name.to_owned(), occurrences));
        assert_eq!(parse_range("step"), range("step", 1..=u64::MAX));
        assert_eq!(parse_range("step:3"), range("step", 3..=3));
        assert_eq!(parse_range("step *:3-"), range("step *", 3..=u64::MAX));
        assert_eq!(parse_range("aten::mm"), range("aten::mm", 1..=u64::MAX));
        assert_eq!(parse_range("layer:1:10-12"), range("layer:1", 10..=12));
        for bad in ["step:0", "step:5-4", "step:1-2-3", ":1"] {
            assert!(parse_range(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn bare_numbers_of_a_period_take_its_unit() {
        let unit = ("COLLECTION_PERIOD_UNIT", "msec");
        let keep = read(&[("COLLECTION_PERIOD", "10:2s:3 0:1.5:0"), unit]).unwrap();
        let periods = keep.plan.periods.iter();
        let micros: Vec<_> = periods
            .map(|it| (it.delay.as_micros(), it.duration.as_micros(), it.repeat))
            .collect();
        assert_eq!(micros, [(10_000, 2_000_000, 3), (0, 1500, 0)]);
    }

    #[test]
    fn what_cannot_work_is_refused_with_its_cause() {
        let refused = |variables: &[_], cause: &str| {
            let reason = read(variables).unwrap_err();
            assert!(reason.contains(cause), "{variables:?}: {reason}");
        };
        refused(&[("COLLECTION_PERIOD", "1:2")], "DELAY:DURATION:REPEAT");
        refused(&[("COLLECTION_PERIOD", "1:0:1")], "above zero");
        refused(&[("COLLECTION_PERIOD", "1:1:0,1:1:1")], "only the last");
        refused(&[("COLLECTION_PERIOD_UNIT", "5")], "msec");
        refused(
            &[("COLLECTION_PERIOD", "0:1:1"), ("START_PAUSED", "1")],
            "combined",
        );
        refused(&[("ROTATE", "1K")], "at least 64K");
        refused(&[("MAX_FILES", "3")], "needs --rotate");
        refused(&[("ROTATE", "1"), ("FLIGHT_RECORDER", "1")], "combined");
        refused(&[("ROTATE", "1"), ("SNAPSHOT_IF_SLOW", "a:1")], "recorder");
        refused(&[("SNAPSHOT_IF_SLOW", "request")], "NAME:TIME");
    }
}
