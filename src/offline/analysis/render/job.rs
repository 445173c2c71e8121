//! The tables about all GPUs of a job: hangs, collectives, late ranks and metrics.

use std::io::{self, Write};

use super::TextLayout;
use super::grid::Grid;
use crate::offline::analysis::summary::Summary;
use crate::offline::analysis::units::{bandwidth, ranks, scaled, size, time};

pub(super) fn hangs(summary: &Summary, layout: TextLayout, out: &mut dyn Write) -> io::Result<()> {
    let missing: Vec<_> = summary
        .hangs
        .iter()
        .filter(|it| !it.missing.is_empty())
        .collect();
    Grid::new(
        &["Waited", "Communicator", "Collective", "Never joined by"],
        layout,
    )
    .top(&missing, |hang| {
        let name = format!("{} #{}", hang.collective.escape_debug(), hang.sequence);
        vec![
            time(hang.waited_ns),
            hang.communicator.clone(),
            name,
            ranks(&hang.missing),
        ]
    })
    .write("Collectives that hang", out)?;
    let threads = missing.first().map_or(&[][..], |hang| &hang.threads);
    Grid::new(&["Rank", "Thread", "Where it was at the end"], layout)
        .top(threads, |thread| {
            vec![
                thread.rank.to_string(),
                thread.tid.to_string(),
                thread.place(),
            ]
        })
        .write("Threads of the missing ranks", out)
}

fn scope(summary: &Summary) -> &'static str {
    summary
        .steady
        .steps
        .as_ref()
        .map_or("", |_| ", in the steady steps")
}

pub(super) fn collectives(
    summary: &Summary,
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let heading = [
        "Total",
        "Count",
        "Waiting",
        "Moving",
        "Bus speed",
        "Size",
        "Collective",
    ];
    let is_unmatched = summary.collectives.iter().all(|row| row.matched == 0);
    Grid::new(&heading, layout)
        .top(&summary.collectives, |row| {
            vec![
                time(row.total_ns),
                row.count.to_string(),
                row.waiting_ns.map(time).unwrap_or_default(),
                row.moving_ns.map(time).unwrap_or_default(),
                row.bus_bytes_per_second.map(bandwidth).unwrap_or_default(),
                row.bytes.map_or("others".into(), size),
                row.collective.clone()
                    + &row
                        .ranks
                        .map_or(String::new(), |it| format!(", {it} ranks")),
            ]
        })
        .without(4, is_unmatched)
        .without(3, is_unmatched)
        .without(2, is_unmatched)
        .write("Collectives", out)?;
    Grid::new(&["Cost", "Last in", "Rank", "Before them, its GPU"], layout)
        .top(&summary.steady.late_ranks, |rank| {
            vec![
                time(rank.cost_ns),
                format!("{} of {}", rank.late, rank.collectives),
                rank.rank.to_string(),
                rank.before.clone().unwrap_or_default(),
            ]
        })
        .write(
            &format!("Ranks that the others wait for{}", scope(summary)),
            out,
        )
}

pub(super) fn metrics(
    summary: &Summary,
    layout: TextLayout,
    out: &mut dyn Write,
) -> io::Result<()> {
    let rows = &summary.steady.gpu_metrics;
    let energy = summary
        .steady
        .steps
        .as_ref()
        .map_or("Energy", |_| "Energy a step");
    let cell =
        |value: Option<f64>, unit: &str| value.map_or(String::new(), |it| format!("{it:.0}{unit}"));
    let joules = |joules: f64| {
        scaled(
            (joules * 1e6) as u64,
            1000.0,
            &["µJ", "mJ", "J", "kJ", "MJ"],
        )
    };
    Grid::new(
        &[
            "Power",
            energy,
            "Clock",
            "Heat",
            "Power-limited",
            "Heat-limited",
            "Evicted",
            "GPU",
        ],
        layout,
    )
    .top(rows, |gpu| {
        vec![
            cell(gpu.watts, " W"),
            gpu.joules_a_step
                .or(gpu.joules)
                .map(joules)
                .unwrap_or_default(),
            cell(gpu.clock_hertz.map(|it| it / 1e6), " MHz"),
            cell(gpu.celsius, " °C"),
            cell(gpu.throttled_by_power_percent, "%"),
            cell(gpu.throttled_by_heat_percent, "%"),
            time(gpu.evicted_ns),
            match summary.processes.len() {
                1 => gpu.gpu.to_string(),
                _ => format!("{}, GPU {}", gpu.process, gpu.gpu),
            },
        ]
    })
    .without(6, rows.iter().all(|gpu| gpu.evicted_ns == 0))
    .write(&format!("GPU metrics{}", scope(summary)), out)
}
