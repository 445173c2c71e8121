//! The comparison of two runs, as text.

use std::io::{self, Write};

use super::TextLayout;
use super::findings::steps_found;
use super::grid::{Grid, paragraph};
use crate::offline::analysis::diff::{Change, ChangeKind, Diff, Run, Verdict};
use crate::offline::analysis::findings::FindingKind;
use crate::offline::analysis::units::time;

/// A larger difference that is within the noise is not called no change.
const UNCLEAR_PERCENT: f64 = 10.0;

const TABLES: [(ChangeKind, &str); 5] = [
    (ChangeKind::Kernel, "Kernels"),
    (ChangeKind::Copy, "Copies"),
    (ChangeKind::Call, "Calls"),
    (ChangeKind::Operator, "Operators"),
    (ChangeKind::Range, "Ranges"),
];

fn signed(nanoseconds: f64) -> String {
    let sign = if nanoseconds < 0.0 { '-' } else { '+' };
    format!("{sign}{}", time(nanoseconds.abs() as u64))
}

fn headline(diff: &Diff) -> String {
    let step = &diff.step;
    let [before, after, noise] =
        [step.before_ns, step.after_ns, step.noise_ns].map(|it| time(it as u64));
    let (by, percent) = (time(step.change_ns.abs() as u64), step.percent().abs());
    match step.verdict {
        Verdict::Same if step.percent().abs() > UNCLEAR_PERCENT => format!(
            "The steps vary too much to tell: {before} before and {after} after, with a noise of {noise}."
        ),
        Verdict::Same if !diff.changed => format!(
            "No change: a step takes {before} before and {after} after, which is within the noise of {noise}."
        ),
        Verdict::Same => format!(
            "No change in the step time: {before} before and {after} after, which is within the noise of {noise}."
        ),
        verdict => format!(
            "A step is {by} {} ({percent:.1}%): {before} before, {after} after. The noise is {noise}.",
            verdict.label()
        ),
    }
}

/// The findings of one run whose kind the other lacks.
fn findings_only_in<'a>(run: &'a Run, other: &'a Run) -> impl Iterator<Item = &'a str> {
    let is_own =
        |kind| kind != FindingKind::Kernels && other.findings.iter().all(|it| it.kind != kind);
    let own = run.findings.iter().filter(move |it| is_own(it.kind));
    own.map(|finding| finding.text.as_str())
}

pub(crate) fn diff_text(diff: &Diff, layout: TextLayout, out: &mut dyn Write) -> io::Result<()> {
    paragraph(&headline(diff), layout, out)?;
    if diff.step.verdict != Verdict::Same {
        for text in findings_only_in(&diff.before, &diff.after) {
            paragraph(&format!("Gone: {text}"), layout, out)?;
        }
        for text in findings_only_in(&diff.after, &diff.before) {
            paragraph(&format!("New: {text}"), layout, out)?;
        }
    }
    for (side, run) in [("Before", &diff.before), ("After", &diff.after)] {
        if let Some(steps) = &run.steps {
            let found = steps_found(steps.count, steps.source, steps.name.as_deref());
            paragraph(
                &format!("{side}: {found}; {} are steady.", steps.steady),
                layout,
                out,
            )?;
        }
    }
    for note in &diff.notes {
        paragraph(&format!("Note: {note}."), layout, out)?;
    }

    let times = |change: &Change| {
        let by = match change.verdict {
            Verdict::Same => "same".to_owned(),
            _ => signed(change.change_ns),
        };
        vec![
            time(change.before_ns as u64),
            time(change.after_ns as u64),
            by,
        ]
    };
    Grid::new(&["Before", "After", "Change", "Part"], layout)
        .top(&diff.split, |part| {
            [times(part), vec![part.name.clone()]].concat()
        })
        .write("The GPU's time in a step", out)?;
    let rows = |wanted: &dyn Fn(&Change) -> bool| -> Vec<&Change> {
        diff.rows.iter().filter(|it| wanted(it)).collect()
    };
    for (verdict, title) in [
        (Verdict::Went, "What went"),
        (Verdict::Appeared, "What appeared"),
    ] {
        Grid::new(&["Change", "Count", "Kind", "Name"], layout)
            .top(&rows(&|row| row.verdict == verdict), |row| {
                let count = format!("{:.1}", row.before_count.max(row.after_count));
                vec![
                    signed(row.change_ns),
                    count,
                    row.kind.label().to_owned(),
                    row.name.clone(),
                ]
            })
            .write(&format!("{title}, for each step"), out)?;
    }
    for (kind, title) in TABLES {
        let changed = rows(&|row| {
            row.kind == kind && matches!(row.verdict, Verdict::Faster | Verdict::Slower)
        });
        Grid::new(&["Before", "After", "Change", "Count", "Name"], layout)
            .top(&changed, |row| {
                let count = format!("{:.1} to {:.1}", row.before_count, row.after_count);
                [times(row), vec![count, row.name.clone()]].concat()
            })
            .write(&format!("{title} that changed, for each step"), out)?;
    }
    Ok(())
}
