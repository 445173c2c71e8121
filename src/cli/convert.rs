//! `rocfetto convert`: from any format that we read to a Perfetto trace or Chrome JSON.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::input;
use super::output::OutputFile;
use crate::event::{Event, Report, Sink, Slice};
use crate::offline::formats::chrome_json::{JsonWriter, Slim};
use crate::perfetto::TraceWriter;
use crate::sys;
use crate::writer::file::FileFormat;

/// Convert a trace of rocfetto or another tool to a Perfetto trace or to Chrome JSON
#[derive(clap::Args)]
pub(super) struct Args {
    /// A trace from rocfetto, rocprofv3, rocprof, rpd, PyTorch or JAX, plain or gzipped
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Chrome JSON if it ends in .json or .json.gz, else a Perfetto trace
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Keep the PyTorch profiler's bulky arguments in a Perfetto trace, such as "Input Strides"
    #[arg(long)]
    all_args: bool,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = convert(&args.input, &args.output, args.all_args)?;
    match report {
        Some(report) => sys::say(&format!("wrote {}: {report}", args.output.display())),
        None => sys::say(&format!("wrote {}", args.output.display())),
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes the trace at `input` in the format that the name of `output` asks for.
pub(super) fn convert(
    input: &Path,
    output: &Path,
    all_args: bool,
) -> anyhow::Result<Option<Report>> {
    let format = FileFormat::of(output).map_err(anyhow::Error::msg)?;
    let mut file = OutputFile::create(output, &[input])?;
    let report = match format {
        FileFormat::Perfetto => {
            let slim = (!all_args).then(Slim::default);
            feed(input, &mut TraceWriter::new(&mut file)?, slim)?
        }
        FileFormat::Json => to_json(input, &mut file)?,
        FileFormat::GzippedJson => {
            let mut gzip = GzEncoder::new(&mut file, Compression::default());
            let report = to_json(input, BufWriter::with_capacity(64 << 10, &mut gzip))?;
            gzip.finish()?;
            report
        }
    };
    file.commit()?;
    Ok(report)
}

fn to_json(input: &Path, out: impl Write) -> anyhow::Result<Option<Report>> {
    let mut writer = JsonWriter::new(out);
    let report = feed(input, &mut writer, None)?;
    writer.finish()?.flush()?;
    Ok(report)
}

/// Returns the sum of the processes' reports, if all of them have one.
fn feed(input: &Path, sink: &mut dyn Sink, slim: Option<Slim>) -> anyhow::Result<Option<Report>> {
    let mut tally = CountingSink {
        sink,
        slim,
        total: Report::default(),
    };
    let outcome = input::read(input, &mut tally)?;
    if let Some(counts) = tally.slim.and_then(|slim| slim.summary()) {
        sys::say(&format!(
            "left out these arguments, which --all-args keeps: {counts}"
        ));
    }
    Ok(outcome.unfinished.is_empty().then_some(tally.total))
}

struct CountingSink<'a> {
    sink: &'a mut dyn Sink,
    slim: Option<Slim>,
    total: Report,
}

impl Sink for CountingSink<'_> {
    fn event(&mut self, event: Event<'_>) -> std::io::Result<()> {
        if let Event::Finished(_, report) = event {
            self.total.absorb(report.clone());
        }
        if let Event::Slice(slice) | Event::Instant(slice) = event
            && let Some(args) = &self.slim.as_mut().and_then(|slim| slim.args(slice))
        {
            let slice = Slice { args, ..*slice };
            return self.sink.event(match event {
                Event::Instant(_) => Event::Instant(&slice),
                _ => Event::Slice(&slice),
            });
        }
        self.sink.event(event)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.sink.flush()
    }
}
