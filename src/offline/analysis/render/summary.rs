//! The summary as text: first what to fix, then why the GPUs were idle, then where the time went.

use std::borrow::Cow;
use std::io::{self, Write};

use super::TextLayout;
use super::grid::{Grid, paragraph};
use super::{findings, job};
use crate::event::{Report, category};
use crate::offline::analysis::distribution::Statistics;
use crate::offline::analysis::frames::short_frame;
use crate::offline::analysis::kernel_name::without_signature;
use crate::offline::analysis::names::PYTHON_FRAMES;
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::summary::{
    Branch, CategoryTable, IdleCause, Origin, Reason, Summary,
};
use crate::offline::analysis::units::{bandwidth, moment, share, shorten, size, time};

struct SummaryPage<'a> {
    summary: &'a Summary,
    layout: TextLayout,
    out: &'a mut dyn Write,
}

pub(crate) fn summary_text(
    summary: &Summary,
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut page = SummaryPage {
        summary,
        layout,
        out,
    };
    page.head()?;
    findings::write(summary, layout, page.out)?;
    job::hangs(summary, layout, page.out)?;
    page.gpus()?;
    page.ranks()?;
    job::collectives(summary, layout, page.out)?;
    job::metrics(summary, layout, page.out)?;
    page.idle()?;
    page.latency()?;
    page.memory()?;
    page.failed_calls()?;
    page.origins(
        &summary.gpu_time_by_line,
        "Line",
        "GPU time by the line that launched it",
    )?;
    page.origins(
        &summary.gpu_time_by_operator,
        "Operator",
        "GPU time by operator",
    )?;
    page.graphs()?;
    match &summary.tree {
        Some(tree) => page.tree(tree),
        None => summary.tables.iter().try_for_each(|t| page.table(t)),
    }
}

fn explain(reason: &Reason) -> String {
    let activity = reason.activity.as_deref().map(short_frame);
    let state = if reason.blocked { "blocked" } else { "busy" };
    let cause = match (reason.cause, activity.as_deref()) {
        (IdleCause::Unknown, _) => "unknown: the launch is not in the trace".to_owned(),
        (IdleCause::Queued, Some(function)) => format!("queued: behind {function} on the host"),
        (IdleCause::Queued, None) => "queued: launched, and waiting to start".to_owned(),
        (IdleCause::NoCore, _) => "late launch: the thread had no core".to_owned(),
        (IdleCause::LateLaunch, None) if reason.blocked => {
            "late launch: blocked outside any range or call".to_owned()
        }
        (IdleCause::LateLaunch, None) => "late launch: outside any range or call".to_owned(),
        (IdleCause::LateLaunch, Some(activity)) => format!("late launch: {state} in {activity}"),
        (IdleCause::Synchronization, call) => format!(
            "host held by {}",
            call.unwrap_or("a wait that no call shows")
        ),
    };
    let caller = reason.caller.as_deref().map(short_frame);
    inside(cause, [caller.as_deref(), reason.range.as_deref()])
}

/// Adds what is around something, the innermost first.
fn inside(text: String, around: [Option<&str>; 2]) -> String {
    let around: Vec<_> = around.into_iter().flatten().collect();
    match around.join(", in ").as_str() {
        "" => text,
        around => format!("{text} (in {around})"),
    }
}

fn title(category: &str) -> Cow<'_, str> {
    Cow::Borrowed(match category {
        category::KERNEL_DISPATCH => "Kernels",
        category::MEMORY_COPY => "Copies",
        category::HIP_API => "HIP calls",
        category::HSA_API => "HSA calls",
        category::MARKER_API => "Ranges and marks",
        category::MARKER_PROJECTION => "Ranges on the GPU",
        category::BARRIER => "Barriers",
        category::MEMORY_ALLOCATION => "Allocations and frees",
        category::SCRATCH_MEMORY => "Scratch memory",
        category::SUBMISSION => "Submissions to a queue",
        category::RCCL_API => "RCCL's operations, on the host",
        PYTHON_FRAMES => "Python functions",
        "cpu_op" => "PyTorch operators",
        "cpu_instant_event" => "PyTorch events",
        "cuda_sync" => "Waits on the GPU",
        "overhead" => "The profiler's own work",
        "" => "Other slices",
        other => return format!("Other slices ({})", other.replace('_', " ")).into(),
    })
}

/// A name without what would crowd the rest out.
fn short<'a>(name: &'a str, category: &str) -> Cow<'a, str> {
    match category {
        category::KERNEL_DISPATCH => without_signature(name),
        PYTHON_FRAMES => short_frame(name),
        _ => name.into(),
    }
}

fn figures(of: &Statistics, second: String) -> Vec<String> {
    let [total, median, p99] = [of.total_ns, of.median_ns, of.p99_ns].map(time);
    vec![total, second, of.count.to_string(), median, p99]
}

impl SummaryPage<'_> {
    fn say(&mut self, text: &str) -> io::Result<()> {
        paragraph(text, self.layout, self.out)
    }

    /// Names a part of a process, and the process too if there are several.
    fn part(&self, process: &ProcessName, part: impl std::fmt::Display) -> String {
        match self.summary.processes.len() {
            1 => part.to_string(),
            _ => format!("{process}, {part}"),
        }
    }

    fn gpu(&self, process: &ProcessName, gpu: u32) -> String {
        self.part(process, format_args!("GPU {gpu}"))
    }

    fn head(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let who = match &summary.processes[..] {
            [only] if only.name.name.contains(&only.name.to_string()) => {
                shorten(&only.name.name, 60)
            }
            [only] => format!("{} ({})", shorten(&only.name.name, 40), only.name),
            all => format!("{} processes", all.len()),
        };
        self.say(&format!("{who}, {}", time(summary.duration_ns)))?;
        let mut total: Option<Report> = None;
        for process in &summary.processes {
            match &process.report {
                Some(report) => total.get_or_insert_default().absorb(report.clone()),
                None => self.say(&format!("The trace lacks the end of {}.", process.name))?,
            }
        }
        if let Some(total) = total {
            self.say(&total.to_string())?;
            for work in total.missing.iter().take(self.layout.rows) {
                self.say(&format!("Never reported: {work}"))?;
            }
        }
        for note in &summary.notes {
            self.say(&format!("Note: {note}."))?;
        }
        Ok(())
    }

    fn gpus(&mut self) -> io::Result<()> {
        if self.summary.gpus.is_empty() {
            return writeln!(self.out, "\nThe trace has no work on a GPU.");
        }
        let heading = [
            "Time",
            "Compute",
            "Communication",
            "Copies",
            "Untimed",
            "Idle",
            "GPU",
        ];
        let mut grid = Grid::new(&heading, self.layout);
        for gpu in &self.summary.gpus {
            let part = |time| share(time, gpu.duration_ns);
            grid.push(vec![
                time(gpu.duration_ns),
                part(gpu.compute_ns),
                part(gpu.exposed_communication_ns),
                part(gpu.exposed_copy_ns),
                part(gpu.untimed_replays_ns),
                part(gpu.idle_ns),
                self.gpu(&gpu.process, gpu.gpu),
            ]);
        }
        let is_paused = self.summary.gpus.iter().any(|gpu| gpu.paused_ns > 0);
        let less = if is_paused { ", less the pauses" } else { "" };
        let is_all_timed = self
            .summary
            .gpus
            .iter()
            .all(|gpu| gpu.untimed_replays_ns == 0);
        grid.of_gpus().without(4, is_all_timed).write(
            &format!("GPU time, from its first work to its last{less}"),
            self.out,
        )
    }

    fn ranks(&mut self) -> io::Result<()> {
        if self.summary.ranks.len() < 2 {
            return Ok(());
        }
        let heading = ["Time", "Compute", "In collectives", "Idle", "Rank"];
        let mut grid = Grid::new(&heading, self.layout);
        for of in &self.summary.ranks {
            let times = [of.duration_ns, of.compute_ns, of.collective_ns, of.idle_ns].map(time);
            grid.push(times.into_iter().chain([of.rank.to_string()]).collect());
        }
        grid.of_gpus().write("Ranks", self.out)?;
        let Some(straggler) = &self.summary.straggler else {
            return self.say("No rank stands out.");
        };
        self.say(&straggler.sentence(straggler.by_ns, ""))
    }

    fn idle(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let idle = summary.gpus.iter().map(|gpu| gpu.idle_ns);
        let idle = idle.fold(0, u64::saturating_add);
        Grid::new(&["Idle", "Share", "Gaps", "Cause"], self.layout)
            .top(&summary.idle, |total| {
                vec![
                    time(total.total_ns),
                    share(total.total_ns, idle),
                    total.gaps.to_string(),
                    explain(&total.reason),
                ]
            })
            .write("Idle time by cause", self.out)?;
        Grid::new(&["Idle", "At", "GPU", "Cause"], self.layout)
            .top(&summary.gaps, |gap| {
                vec![
                    time(gap.duration_ns),
                    moment(gap.start_ns - summary.origin_ns),
                    self.gpu(&gap.process, gap.gpu),
                    explain(&gap.reason),
                ]
            })
            .without(2, summary.gpus.len() == 1)
            .write("Longest gaps", self.out)
    }

    fn latency(&mut self) -> io::Result<()> {
        let mut grid = Grid::new(&["Count", "Median", "p99", "Max", "Work"], self.layout);
        for gpu in &self.summary.gpus {
            let rows = [
                (&gpu.launch_latency, "all"),
                (&gpu.launch_latency_when_idle, "launched while idle"),
            ];
            for (of, which) in rows.into_iter().filter(|(of, _)| of.count > 0) {
                let [median, p99, max] = [of.median_ns, of.p99_ns, of.max_ns].map(time);
                let work = format!("{}: {which}", self.gpu(&gpu.process, gpu.gpu));
                grid.push(vec![of.count.to_string(), median, p99, max, work]);
            }
        }
        grid.of_gpus().write("From launch to start", self.out)
    }

    fn failed_calls(&mut self) -> io::Result<()> {
        Grid::new(&["Calls", "First at", "Function and error"], self.layout)
            .top(&self.summary.failed_calls, |failed| {
                vec![
                    failed.count.to_string(),
                    moment(failed.first_ns - self.summary.origin_ns),
                    format!("{}: {}", failed.function, failed.error),
                ]
            })
            .write("Failed calls", self.out)
    }

    fn origins(&mut self, rows: &[Origin], heading: &str, title: &str) -> io::Result<()> {
        let all = rows
            .iter()
            .map(|row| row.work.total_ns)
            .fold(0, u64::saturating_add);
        Grid::new(&["Total", "Share", "Count", heading], self.layout)
            .top(rows, |Origin { name, work }| {
                let name = short_frame(name).into_owned();
                vec![
                    time(work.total_ns),
                    share(work.total_ns, all),
                    work.count.to_string(),
                    name,
                ]
            })
            .write(title, self.out)
    }

    fn graphs(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let heading = ["Total", "Untimed", "Replays", "Median", "p99", "Graph"];
        Grid::new(&heading, self.layout)
            .top(&summary.graphs, |graph| {
                let name = self.part(&graph.process, format_args!("Graph {}", graph.graph_id));
                [
                    figures(&graph.replays, graph.untimed_replays.to_string()),
                    vec![name],
                ]
                .concat()
            })
            .without(
                1,
                summary
                    .graphs
                    .iter()
                    .all(|graph| graph.untimed_replays == 0),
            )
            .write("Graphs", self.out)?;
        let all = summary.graph_nodes.iter().map(|node| node.totals.total_ns);
        let all = all.fold(0, u64::saturating_add);
        let heading = ["Total", "Share", "Count", "Mean", "Graph", "Node", "Name"];
        Grid::new(&heading, self.layout)
            .top(&summary.graph_nodes, |node| {
                let name = short(&node.name, &node.category);
                vec![
                    time(node.totals.total_ns),
                    share(node.totals.total_ns, all),
                    node.totals.count.to_string(),
                    time(node.totals.total_ns / node.totals.count),
                    self.part(&node.process, node.graph_id),
                    node.graph_node.to_string(),
                    match node.layers.join(" > ").as_str() {
                        "" => name.into_owned(),
                        layers => format!("{name} (in {layers})"),
                    },
                ]
            })
            .write("Graph nodes", self.out)
    }

    fn memory(&mut self) -> io::Result<()> {
        let heading = [
            "Peak",
            "At the end",
            "Allocations",
            "Failed",
            "Never freed",
            "Memory",
        ];
        let mut pools = Grid::new(&heading, self.layout);
        let mut never_freed = Vec::new();
        for pool in &self.summary.memory {
            let name = self.part(&pool.process, &pool.agent);
            never_freed.extend(pool.largest_never_freed.iter().map(|a| (a, name.clone())));
            pools.push(vec![
                size(pool.peak_bytes),
                size(pool.live_at_end_bytes),
                pool.allocations.to_string(),
                pool.failed.to_string(),
                format!("{} in {}", size(pool.never_freed_bytes), pool.never_freed),
                name,
            ]);
        }
        pools.of_gpus().write("Memory", self.out)?;
        never_freed.sort_by_key(|(allocation, _)| std::cmp::Reverse(allocation.bytes));
        never_freed.truncate(self.layout.rows);
        Grid::new(&["Size", "At", "Address", "Memory"], self.layout)
            .top(&never_freed, |(allocation, pool)| {
                let frame = allocation.frame.as_deref().map(short_frame);
                vec![
                    size(allocation.bytes),
                    moment(allocation.time_ns - self.summary.origin_ns),
                    allocation.address.clone(),
                    inside(
                        pool.clone(),
                        [frame.as_deref(), allocation.range.as_deref()],
                    ),
                ]
            })
            .write("Largest allocations never freed", self.out)
    }

    fn table(&mut self, table: &CategoryTable) -> io::Result<()> {
        // The PyTorch profiler notes its own beginning, end and extent.
        let is_noise =
            table.category == "Trace" || (table.category.is_empty() && table.total_ns == 0);
        // Replays are in the table of graphs.
        if is_noise || table.category == category::GRAPH_REPLAY {
            return Ok(());
        }
        let heading = [
            "Total", "Share", "Count", "Median", "p99", "Bytes", "Speed", "Name",
        ];
        let has_no_bytes = table.rows.iter().all(|row| row.bytes.is_none());
        let name = title(&table.category);
        let total = time(table.total_ns);
        Grid::new(&heading, self.layout)
            .top(&table.rows, |row| {
                let share = share(row.statistics.total_ns, table.total_ns);
                let mut cells = figures(&row.statistics, share);
                cells.push(row.bytes.map(size).unwrap_or_default());
                cells.push(row.bytes_per_second.map(bandwidth).unwrap_or_default());
                cells.push(short(&row.name, &table.category).into_owned());
                cells
            })
            .without(6, has_no_bytes)
            .without(5, has_no_bytes)
            .without(4, !has_no_bytes)
            .write(&format!("{name}: {}, {total}", table.count), self.out)
    }

    fn tree(&mut self, tree: &[Branch]) -> io::Result<()> {
        let heading = ["Total", "On GPU", "Count", "Median", "p99", "Name"];
        let mut grid = Grid::new(&heading, self.layout);
        self.branches(tree, "", &mut grid);
        grid.write("Calls and device work under their ranges", self.out)
    }

    fn branches(&self, level: &[Branch], indent: &str, grid: &mut Grid) {
        for branch in level.iter().take(self.layout.rows) {
            let device = match branch.device_ns {
                0 => String::new(),
                total => time(total),
            };
            let name = format!("{indent}{}", short(&branch.name, &branch.category));
            let figures = match branch.statistics.count {
                // A graph's layer has only the time of its work.
                0 => ["", &device, "", "", ""].map(String::from).into(),
                _ => figures(&branch.statistics, device),
            };
            grid.push([figures, vec![name]].concat());
            self.branches(&branch.children, &format!("{indent}  "), grid);
        }
        if let left_out @ 1.. = level.len().saturating_sub(self.layout.rows) {
            let mut row = vec![String::new(); 5];
            row.push(format!("{indent}… and {left_out} more"));
            grid.push(row);
        }
    }
}
