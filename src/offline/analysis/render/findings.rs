//! The findings and the steps, as text.

use std::io::{self, Write};

use super::TextLayout;
use super::grid::{Grid, indented, paragraph};
use crate::offline::analysis::findings::{Finding, FindingKind};
use crate::offline::analysis::frames::short_frame;
use crate::offline::analysis::steps::Source;
use crate::offline::analysis::summary::{StepSummary, Summary};
use crate::offline::analysis::units::{counted, moment, time};

pub(super) fn write(summary: &Summary, layout: TextLayout, out: &mut dyn Write) -> io::Result<()> {
    let steady = &summary.steady;
    let count = steady
        .findings
        .iter()
        .take_while(|it| it.kind == FindingKind::Hang)
        .count();
    let (hangs, others) = steady.findings.split_at(count);
    if !hangs.is_empty() {
        writeln!(out, "\nFindings, for the job")?;
        list(hangs, 1, summary, layout, out)?;
    }
    let Some(subject) = &steady.subject else {
        return Ok(());
    };
    let gpu = match (summary.processes.len(), summary.gpus.len()) {
        (_, 1) => String::new(),
        (1, _) => format!(" on GPU {}", subject.gpu),
        _ => format!(" on {}, GPU {}", subject.process, subject.gpu),
    };
    let scope = match &steady.steps {
        None => "all work".to_owned(),
        Some(steps) if steps.untimed > 0 => format!(
            "the {} of steps {} to {} whose replays are timed",
            steps.steady,
            steps.warm_up + 1,
            steps.warm_up + steps.steady + steps.untimed
        ),
        Some(steps) if steps.steady == 1 => format!("step {}", steps.warm_up + 1),
        Some(steps) => format!(
            "steps {} to {}",
            steps.warm_up + 1,
            steps.warm_up + steps.steady
        ),
    };
    writeln!(out)?;
    paragraph(&format!("Findings, for {scope}{gpu}"), layout, out)?;
    if others.is_empty() {
        indented("Nothing stands out.", ["  "; 2], layout, out)?;
    }
    list(others, 1 + count, summary, layout, out)?;
    writeln!(out)?;
    match &steady.steps {
        Some(steps) => write_steps(steps, summary.origin_ns, layout, out),
        None => paragraph(
            "No step repeats, so start-up is not set apart. --step names one, and --start leaves out the beginning.",
            layout,
            out,
        ),
    }
}

fn list(
    findings: &[Finding],
    first: usize,
    summary: &Summary,
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (number, finding) in (first..).zip(findings) {
        indented(
            &finding.text,
            [&format!("  {number}. "), "     "],
            layout,
            out,
        )?;
        let details = [Some(cost(finding, summary)), Some(finding.advice.clone())];
        let doubt = finding
            .doubt
            .as_ref()
            .map(|doubt| format!("Not sure: {doubt}"));
        for line in details.into_iter().chain([doubt]).flatten() {
            indented(&line, ["     "; 2], layout, out)?;
        }
    }
    Ok(())
}

/// How much, where and when.
fn cost(finding: &Finding, summary: &Summary) -> String {
    let look = format!(
        "Look at {}.",
        moment(finding.at_ns.saturating_sub(summary.origin_ns))
    );
    if finding.kind == FindingKind::Hang {
        return look;
    }
    let steps = summary
        .steady
        .steps
        .as_ref()
        .filter(|_| !finding.happens_once());
    let amount = |total: u64| match steps {
        Some(steps) => format!("{} a step", time(total / steps.steady as u64)),
        None => time(total),
    };
    let mut line = format!("{} ({:.0}%)", amount(finding.cost_ns), finding.percent);
    if let Some(gain) = finding.gain_ns.filter(|&gain| gain < finding.cost_ns) {
        line += &format!(", of which {} can be gained", amount(gain));
    }
    let site = &finding.site;
    let step = summary
        .steady
        .steps
        .as_ref()
        .and_then(|it| it.name.as_ref());
    let range = site.range.as_ref().filter(|&range| Some(range) != step);
    let frame = site.frame.as_deref().map(short_frame);
    let places = [
        site.operator.as_deref(),
        frame.as_deref(),
        range.map(String::as_str),
    ];
    for place in places
        .into_iter()
        .flatten()
        .filter(|place| !finding.text.contains(place))
    {
        line += &format!(", in {place}");
    }
    format!("{line}. {look}")
}

/// As in "6 steps, one for each graph launch".
pub(super) fn steps_found(count: usize, source: Source, name: Option<&str>) -> String {
    let source = match (source, name) {
        (Source::Range, Some(name)) => format!("from the range {name}"),
        (Source::Call, Some(name)) => format!("from the call {name}"),
        (Source::GraphLaunch, _) => "from the graph launches".to_owned(),
        _ => "from the sequence of kernels".to_owned(),
    };
    format!("{}, {source}", counted(count, "step"))
}

fn write_steps(
    steps: &StepSummary,
    origin: u64,
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let found = steps_found(steps.count, steps.source, steps.name.as_deref());
    let [median, p99, start_up, warm_up] = [
        steps.median_ns,
        steps.p99_ns,
        steps.start_up_ns,
        steps.warm_up_ns,
    ]
    .map(time);
    let set_apart = [
        (steps.start_up_ns > 0).then(|| format!("{start_up} of start-up")),
        (steps.warm_up > 0)
            .then(|| format!("{warm_up} of warm-up ({})", counted(steps.warm_up, "step"))),
    ];
    let set_apart = match set_apart
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" and ")
        .as_str()
    {
        "" => String::new(),
        parts => format!(" Set apart: {parts}."),
    };
    paragraph(
        &format!("{found}: median {median}, p99 {p99}.{set_apart}"),
        layout,
        out,
    )?;
    let mut grid = Grid::new(&["Step", "Time", "At", "What was different"], layout);
    for step in steps.slow.iter().take(layout.rows) {
        let at = moment(step.start_ns.saturating_sub(origin));
        let mut cells = [step.number.to_string(), time(step.duration_ns), at];
        let mut differences: Vec<_> = (step.differences.iter())
            .map(|it| format!("+{} {}", time(it.extra_ns), it.text))
            .collect();
        if differences.is_empty() {
            differences.push("nothing that the trace shows".to_owned());
        }
        for difference in differences {
            grid.push(
                std::mem::take(&mut cells)
                    .into_iter()
                    .chain([difference])
                    .collect(),
            );
        }
    }
    grid.write(&format!("Slow steps: {}", steps.slow_count), out)
}
