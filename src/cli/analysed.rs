//! What an analysis looks at, and how it gets there from files.

use std::path::PathBuf;

use anyhow::bail;
use clap::builder::NonEmptyStringValueParser;

use super::input::{self, RereadableFile};
use super::progress;
use super::window::{self, Window};
use crate::offline::analysis::summary::{Summary, SummaryOptions};
use crate::offline::analysis::{Communication, SpanCollector};
use crate::offline::edit::Rereadable;

#[derive(clap::Args, Default)]
pub(super) struct Scope {
    /// Also count kernels whose names hold this as communication; `*` stands for any text. May be repeated.
    #[arg(long, value_name = "PATTERN", value_parser = NonEmptyStringValueParser::new())]
    communication: Vec<String>,
    #[command(flatten)]
    window: Window,
}

#[derive(clap::Args, Default)]
pub(super) struct StepChoice {
    /// Begin a step at each range, mark or call of this name; `*` stands for any text [default: what repeats]
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// Look at this rank alone
    #[arg(long, value_name = "N")]
    rank: Option<u32>,
}

impl Scope {
    pub(super) fn collector(&self, rank: Option<u32>) -> SpanCollector {
        let patterns = self.communication.clone();
        SpanCollector::new(rank, Communication { patterns })
    }

    /// Returns the start of the whole trace, if `trace` got only a part.
    pub(super) fn read(
        &self,
        files: &[PathBuf],
        trace: &mut SpanCollector,
    ) -> anyhow::Result<Option<u64>> {
        match self.window.selection() {
            None => input::read_all(files, trace).map(|()| None),
            Some(_) => self.feed(&RereadableFile::open_all(files)?, trace),
        }
    }

    /// As [`Scope::read`].
    pub(super) fn feed(
        &self,
        input: &RereadableFile<'_>,
        trace: &mut SpanCollector,
    ) -> anyhow::Result<Option<u64>> {
        match self.window.selection() {
            None => input.feed(trace).map(|()| None),
            Some(part) => Ok(Some(window::cut(input, &part, trace)?.trace_start)),
        }
    }

    pub(super) fn summarize(
        &self,
        files: &[PathBuf],
        choice: &StepChoice,
        options: SummaryOptions<'_>,
    ) -> anyhow::Result<Summary> {
        let mut trace = self.collector(choice.rank);
        let trace_start = self.read(files, &mut trace)?;
        let ranks = trace.ranks();
        if let Some(rank) = choice.rank.filter(|rank| !ranks.contains(rank)) {
            let known: Vec<_> = ranks.iter().map(u32::to_string).collect();
            let name = match files {
                [only] => only.display().to_string(),
                _ => "the trace".to_owned(),
            };
            match known.join(", ").as_str() {
                "" => bail!("{name} has no ranks"),
                known => bail!("{name} has no rank {rank}, only {known}"),
            }
        }
        let step = choice.step.as_deref();
        let options = SummaryOptions { step, ..options };
        let mut summary = Summary::new(trace, options, &mut progress::of_analysis())?;
        summary.origin_ns = trace_start.unwrap_or(summary.start_ns);
        Ok(summary)
    }
}
