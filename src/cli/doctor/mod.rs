//! `rocfetto doctor`: what a run would find on this machine, and what would stop it.

mod elf;
mod machine;
mod runtime;
mod setup;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use super::run::flags::Flags;

/// Say which ROCm runtime a program would use, and what would stop a trace
///
/// It takes the options of `rocfetto run`, and does not run the program. The exit status is 1 if
/// anything would stop a trace.
#[derive(clap::Args)]
#[command(
    override_usage = "rocfetto doctor [OPTIONS] [[--] PROGRAM [ARG]...]",
    mut_args = |arg| if arg.is_positional() { arg } else { arg.hide(true) }
)]
pub(super) struct Args {
    /// The program that you mean to trace
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Fine,
    /// A trace would still be written.
    Warning,
    Problem,
}

/// The lines of the report.
#[derive(Default)]
struct Findings(Vec<(Verdict, &'static str, String)>);

impl Findings {
    fn add(&mut self, verdict: Verdict, topic: &'static str, text: impl Into<String>) {
        self.0.push((verdict, topic, text.into()));
    }

    /// A failure gets the verdict `if_not`.
    fn judge(&mut self, topic: &'static str, if_not: Verdict, outcome: anyhow::Result<String>) {
        match outcome {
            Ok(text) => self.add(Verdict::Fine, topic, text),
            Err(error) => self.add(if_not, topic, format!("{error:#}")),
        }
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut findings = Findings::default();
    let options = args.flags.options().unwrap_or_else(|error| {
        findings.add(Verdict::Problem, "options", error.to_string());
        Default::default()
    });
    for warning in options.warnings() {
        findings.add(Verdict::Warning, "options", warning);
    }
    runtime::examine(&mut findings, args.command.first(), &options);
    findings.judge("driver", Verdict::Problem, machine::gpus());
    findings.judge("clock", Verdict::Warning, machine::clock());
    findings.judge("tool library", Verdict::Problem, setup::tool_library());
    findings.judge("spool", Verdict::Warning, setup::spool(&options));
    findings.judge(
        "output",
        Verdict::Problem,
        setup::output(&options, &args.command),
    );
    setup::variables(&mut findings);

    let mut report = String::new();
    for (verdict, topic, text) in &findings.0 {
        let label = match verdict {
            Verdict::Fine => "ok",
            Verdict::Warning => "warning",
            Verdict::Problem => "PROBLEM",
        };
        report += &format!("{label:<9}{topic:<14}{text}\n");
    }
    let problems = (findings.0.iter()).filter(|(verdict, ..)| *verdict == Verdict::Problem);
    let problems = problems.count();
    report += &match problems {
        0 => "\nNothing here would stop a trace.\n".into(),
        1 => "\n1 problem would stop a trace.\n".into(),
        _ => format!("\n{problems} problems would stop a trace.\n"),
    };
    // The status must stand even if no one reads to the end.
    let _ = io::stdout().write_all(report.as_bytes());
    Ok(u8::from(problems > 0).into())
}
