//! `rocfetto attach`: a launcher for processes that run already.

mod borrow;
mod frame;
mod image;
mod ptrace;
mod safe_point;
mod target;
mod visit;
mod window;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::ArgAction;

use super::collect::RunCollector;
use super::flags::Flags;
use super::{deliver, handed_over, start_trace};
use crate::capture::options::{parse_switch, units};
use crate::cli::process::{all_pids, ancestors_of};
use crate::sys;
use crate::sys::signals::SignalSet;
use target::Target;
use visit::Visit;

const AFTER_HELP: &str = "\
The process goes on running afterwards, also if this command is killed. It must be yours, and have
loaded HIP. If it runs under `rocfetto run --start-paused`, this opens a window in that run's trace.

Examples:
  rocfetto attach 4711                          Records until Ctrl-C
  rocfetto attach 4711 --duration 5s --stats    Also says where the time went";

const TICK: Duration = Duration::from_millis(100);

/// Trace a running process and its children for a while
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    pub(in crate::cli) request: Request,
    #[command(flatten)]
    pub(in crate::cli) flags: Flags,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Request {
    /// The process
    pid: u32,
    /// How long to record, such as 500ms, 5s or 2min [default: until Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = seconds_unless_said)]
    duration: Option<Duration>,
    /// Leave out the processes that it has started
    #[arg(long)]
    no_children: bool,
}

fn seconds_unless_said(text: &str) -> Result<Duration, String> {
    units::parse_duration(text, Duration::from_secs(1))
}

/// The same request, as options of `run`.
#[derive(clap::Args)]
pub(super) struct AsInRocprofv3 {
    /// Trace this running process in place of a program, as `rocfetto attach` does
    #[arg(
        short = 'p',
        long,
        alias = "pid",
        value_name = "PID",
        conflicts_with = "command"
    )]
    attach: Option<u32>,
    #[arg(long, hide = true, requires = "attach", value_parser = seconds_unless_said)]
    duration: Option<Duration>,
    #[arg(long, hide = true, requires = "attach")]
    attach_duration_msec: Option<u64>,
    #[arg(long, hide = true, requires = "attach", num_args = 0..=1, default_missing_value = "yes")]
    #[arg(action = ArgAction::Set, value_parser = parse_switch)]
    attach_children: Option<bool>,
    /// The file is always whole when the command returns.
    #[arg(long, hide = true, requires = "attach", num_args = 0..=1, default_missing_value = "yes")]
    #[arg(action = ArgAction::Set, value_parser = parse_switch)]
    attach_sync_output: Option<bool>,
}

impl AsInRocprofv3 {
    pub(super) fn request(&self) -> Option<Request> {
        Some(Request {
            pid: self.attach?,
            duration: (self.duration).or(self.attach_duration_msec.map(Duration::from_millis)),
            no_children: self.attach_children == Some(false),
        })
    }
}

impl Request {
    fn pids(&self) -> Vec<u32> {
        let is_child = |&pid: &u32| ancestors_of(pid).any(|it| it == self.pid);
        let children = all_pids().filter(|_| !self.no_children).filter(is_child);
        // A script may attach to itself, and then we are one of its children.
        let children = children.filter(|&pid| pid != std::process::id());
        [self.pid].into_iter().chain(children).collect()
    }

    /// Returns at the end of the time, at a signal, or once `goes_on` says no.
    fn wait(&self, mut goes_on: impl FnMut() -> bool) {
        let since = Instant::now();
        let left = || (self.duration).map_or(TICK, |all| all.saturating_sub(since.elapsed()));
        while !left().is_zero()
            && stop_signals().take(Some(left().min(TICK))).is_none()
            && goes_on()
        {}
    }
}

/// They stay blocked, so that a second Ctrl-C does not cost the trace.
fn stop_signals() -> SignalSet {
    SignalSet::of(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT])
}

pub(in crate::cli) fn run(request: &Request, flags: &Flags) -> anyhow::Result<ExitCode> {
    let options = flags.options()?;
    let pids = request.pids();
    target::check_is_ours(request.pid).with_context(|| refusal(request.pid))?;
    if let Some(launched) = window::Launched::among(&pids, &options) {
        return launched.record(request, flags);
    }
    options.warn();
    options.unseen_by_a_late_start().inspect(|it| sys::say(it));
    let with_hip = Vec::from_iter(pids.into_iter().filter(|&pid| target::may_have_hip(pid)));
    if with_hip.is_empty() {
        let children = if request.no_children {
            ""
        } else {
            ", nor has a child of it"
        };
        bail!(
            "process {} has not loaded HIP{children}. If it is still starting, try again; \
             `rocfetto run` also traces programs that use only HSA",
            request.pid
        );
    }
    // Before the output is touched, so that a refusal costs no earlier trace.
    let visits = those_that_work(
        with_hip,
        |&pid| pid,
        |pid| Visit::prepare(&Target::open(pid)?),
    )?;

    stop_signals().mask(libc::SIG_BLOCK);
    let command = sys::command_line_in(&format!("/proc/{}", request.pid));
    let (place, trace) = start_trace(&options, &command)?;
    let variables = handed_over(flags, &options, &trace)?;
    let (mut collector, monitor) = RunCollector::start(trace, &options);
    let visits = those_that_work(visits, |visit| visit.pid, |visit| visit.start(&variables));
    if let Ok(visits) = &visits {
        announce(visits, request);
        thread::scope(|scope| {
            let _until_the_end = monitor.and_then(|monitor| monitor.spawn_in(scope));
            request.wait(|| {
                collector.gather();
                !visits.iter().all(Visit::has_ended)
            });
        });
        visits.iter().for_each(Visit::ask_to_end);
        visits.iter().for_each(Visit::wait_for_end);
    }
    let collected = collector.finish();
    visits?;
    deliver::deliver(&place, &collected, &options);
    Ok(ExitCode::SUCCESS)
}

fn refusal(pid: u32) -> String {
    format!("cannot attach to process {pid}")
}

/// Takes a step with each process. It is an error only if the step fails for all.
fn those_that_work<T>(
    processes: Vec<T>,
    pid_of: impl Fn(&T) -> u32,
    step: impl Fn(T) -> anyhow::Result<Visit>,
) -> anyhow::Result<Vec<Visit>> {
    let (mut visits, mut errors) = (Vec::new(), Vec::new());
    for process in processes {
        let pid = pid_of(&process);
        match step(process) {
            Ok(visit) => visits.push(visit),
            Err(error) => errors.push(error.context(refusal(pid))),
        }
    }
    let fatal = errors.pop_if(|_| visits.is_empty());
    (errors.iter()).for_each(|error| sys::say(&format!("{error:#}")));
    fatal.map_or(Ok(visits), Err)
}

fn announce(visits: &[Visit], request: &Request) {
    let processes = match visits {
        [only] => format!("process {}", only.pid),
        several => format!("{} processes", several.len()),
    };
    let until = match request.duration {
        Some(duration) => format!("for {duration:?}"),
        None => "until Ctrl-C".into(),
    };
    sys::say(&format!("recording {processes} {until}"));
}
