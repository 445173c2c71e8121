//! Prints measurements as a Markdown table, with a column for each contender.

use super::contender::Measurement;

pub(super) struct Table {
    names: Vec<String>,
    columns: Vec<Vec<Measurement>>,
}

/// The medians of one figure.
pub(super) struct Row<'a> {
    names: &'a [String],
    medians: Vec<f64>,
}

fn print_line(first: &str, cells: impl Iterator<Item = String>) {
    println!(
        "| {first:<38} |{}",
        cells
            .map(|cell| format!(" {cell:>15} |"))
            .collect::<String>()
    );
}

impl Table {
    pub(super) fn start<'a>(
        title: &str,
        names: impl Iterator<Item = &'a str>,
        columns: Vec<Vec<Measurement>>,
    ) -> Self {
        let names: Vec<String> = names.map(String::from).collect();
        println!();
        print_line(title, names.iter().cloned());
        print_line("---", names.iter().map(|_| "--:".into()));
        Self { names, columns }
    }

    pub(super) fn row(&self, title: &str, figure: impl Fn(&Measurement) -> f64) -> Row<'_> {
        let quartiles = |column: &Vec<Measurement>| {
            let mut values: Vec<_> = column.iter().map(&figure).collect();
            values.sort_by(f64::total_cmp);
            [1, 2, 3].map(|quarter| values[((values.len() - 1) * quarter + 2) / 4])
        };
        let columns: Vec<_> = self.columns.iter().map(quartiles).collect();
        let cell = |&[low, median, high]: &[f64; 3]| {
            let decimals = usize::from(median < 1000.0);
            format!("{median:.decimals$} ±{:.decimals$}", (high - low) / 2.0)
        };
        print_line(title, columns.iter().map(cell));
        Row {
            names: &self.names,
            medians: columns.iter().map(|[_, median, _]| *median).collect(),
        }
    }
}

impl Row<'_> {
    /// Adds a line of the medians over that of one column.
    pub(super) fn ratios(&self, column: usize) -> &Self {
        let ratios = self
            .medians
            .iter()
            .map(|median| format!("{:.2}", median / self.medians[column]));
        print_line(&format!("  over {}", self.names[column]), ratios);
        self
    }
}
