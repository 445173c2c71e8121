//! The critical path as text.

use std::io::{self, Write};

use super::TextLayout;
use super::grid::{Grid, paragraph};
use crate::offline::analysis::frames::short_frame;
use crate::offline::analysis::kernel_name::without_signature;
use crate::offline::analysis::path::{Activity, PathRow, PathSummary};
use crate::offline::analysis::units::{share, time};

pub(crate) fn path_text(
    path: &PathSummary,
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    if path.rows.is_empty() {
        return writeln!(out, "The trace has no calls, ranges or device work.");
    }
    let whole = path.duration_ns;
    let total = |wanted: &dyn Fn(&PathRow) -> bool| -> u64 {
        let rows = path.rows.iter().filter(|row| wanted(row));
        rows.map(|row| row.total_ns).sum()
    };
    let device = total(&|row| row.kind.is_device_work());
    let queued = total(&|row| row.kind == Activity::Queued);
    let headline = format!(
        "The critical path takes {}: {} on a GPU, {} on the host, {} queued.",
        time(whole),
        share(device, whole),
        share(whole - device - queued, whole),
        share(queued, whole)
    );
    paragraph(&headline, layout, out)?;
    if let Some(doubt) = &path.doubt {
        paragraph(doubt, layout, out)?;
    }

    let mut processes = Vec::new();
    for row in &path.rows {
        match processes
            .iter_mut()
            .find(|(known, _)| *known == &row.process)
        {
            Some((_, total)) => *total += row.total_ns,
            None => processes.push((&row.process, row.total_ns)),
        }
    }
    processes.sort_by_key(|&(_, total)| std::cmp::Reverse(total));
    let alone = processes.len() == 1;
    if !alone {
        Grid::new(&["Time", "Share", "Process"], layout)
            .top(&processes, |&(process, total)| {
                vec![time(total), share(total, whole), process.to_string()]
            })
            .write("Where it runs", out)?;
    }

    let heading = ["Time", "Share", "Steps", "Process", "Kind", "Name"];
    Grid::new(&heading, layout)
        .top(&path.rows, |row| {
            let name = match (&row.name, row.kind) {
                (None, Activity::Synchronization) => "(a wait that no call shows)".into(),
                (None, _) => "(outside any range or call)".into(),
                (Some(name), Activity::Queued) => without_signature(name),
                (Some(name), kind) if kind.is_device_work() => without_signature(name),
                (Some(name), _) => short_frame(name),
            };
            vec![
                time(row.total_ns),
                share(row.total_ns, whole),
                row.steps.to_string(),
                row.process.to_string(),
                row.kind.label().to_owned(),
                name.into_owned(),
            ]
        })
        .without(3, alone)
        .write("What is on it", out)?;

    Grid::new(&["Cost", "Share", "Count", "Call"], layout)
        .top(&path.synchronizations, |call| {
            vec![
                time(call.cost_ns),
                share(call.cost_ns, whole),
                call.count.to_string(),
                call.name.clone(),
            ]
        })
        .write("Synchronising calls that put the host on it", out)
}
