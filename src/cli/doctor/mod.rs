//! `rocfetto doctor`: what a run would find on this machine, and what would stop it.

mod elf;
mod machine;
mod runtime;
mod self_test;
mod setup;

use std::ffi::OsString;
use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::run::flags::Flags;

/// Say which ROCm runtime a program would use, and what would stop a trace
///
/// It takes the options of `rocfetto run`, and does not run the program. The exit status is 1 if
/// anything would stop a trace, or if the self-test fails.
#[derive(clap::Args)]
#[command(
    override_usage = "rocfetto doctor [--self-test] [OPTIONS] [[--] PROGRAM [ARG]...]",
    mut_args = |arg| if arg.is_positional() || arg.get_id() == "self_test" { arg } else { arg.hide(true) }
)]
pub(super) struct Args {
    /// The program that you mean to trace
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// Also trace a small workload on GPU 0, and check the traces against HIP's own events
    #[arg(long)]
    self_test: bool,
    /// How the self-test starts its child. It is no part of the command's interface
    #[arg(long, num_args = 2, value_names = ["HIP", "OUTPUT"])]
    self_test_workload: Vec<PathBuf>,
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

    fn problems(&self) -> usize {
        let verdicts = self.0.iter().map(|(verdict, ..)| *verdict);
        verdicts
            .filter(|&verdict| verdict == Verdict::Problem)
            .count()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (verdict, topic, text) in &self.0 {
            let label = match verdict {
                Verdict::Fine => "ok",
                Verdict::Warning => "warning",
                Verdict::Problem => "PROBLEM",
            };
            let mut lines = text
                .lines()
                .map(|line| line.replace(char::is_control, "\u{b7}"));
            writeln!(
                f,
                "{label:<9}{topic:<14}{}",
                lines.next().unwrap_or_default()
            )?;
            for line in lines {
                writeln!(f, "{:23}{line}", "")?;
            }
        }
        Ok(())
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let [hip, observations] = &args.self_test_workload[..] {
        self_test::run_workload(hip, observations)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut findings = Findings::default();
    findings.add(Verdict::Fine, "rocfetto", machine::versions());
    let options = args.flags.options().unwrap_or_else(|error| {
        findings.add(Verdict::Problem, "options", error.to_string());
        Default::default()
    });
    for warning in options.warnings() {
        findings.add(Verdict::Warning, "options", warning);
    }
    let hip = runtime::examine(&mut findings, args.command.first(), &options);
    findings.judge("driver", Verdict::Problem, machine::gpus());
    findings.judge("clock", Verdict::Warning, machine::clock());
    machine::perf_events(&mut findings, &options.content);
    findings.judge("tool library", Verdict::Problem, setup::tool_library());
    findings.judge("spool", Verdict::Warning, setup::spool(&options));
    findings.judge(
        "output",
        Verdict::Problem,
        setup::output(&options, &args.command),
    );
    setup::variables(&mut findings);

    let problems = findings.problems();
    if args.self_test {
        self_test::examine(&mut findings, hip.as_ref());
    }
    let failed_checks = findings.problems() - problems;

    let mut report = format!("{findings}\n");
    report += &match problems {
        0 => "Nothing here would stop a trace.\n".into(),
        1 => "1 problem would stop a trace.\n".into(),
        _ => format!("{problems} problems would stop a trace.\n"),
    };
    if failed_checks > 0 {
        report += "The self-test FAILED. In a bug report, please paste all of this.\n";
    } else if args.self_test {
        report += "The self-test passed.\n";
    }
    // The status must stand even if no one reads to the end.
    let _ = io::stdout().write_all(report.as_bytes());
    Ok(u8::from(problems + failed_checks > 0).into())
}
