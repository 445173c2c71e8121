//! Prints measurements as a Markdown table, with a column for each contender. benches/api uses it too.

/// Each column has one measurement for each round.
pub(super) struct Table<Measurement> {
    names: Vec<String>,
    columns: Vec<Vec<Measurement>>,
}

/// One figure, by contender and round.
pub(super) struct Row<'a> {
    names: &'a [String],
    columns: Vec<Vec<f64>>,
}

pub(super) fn print_line(first: &str, cells: impl Iterator<Item = String>) {
    println!(
        "| {first:<40} |{}",
        cells
            .map(|cell| format!(" {cell:>15} |"))
            .collect::<String>()
    );
}

/// The median, and half the interquartile range.
fn middle(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let [low, median, high] =
        [1, 2, 3].map(|quarter| values[((values.len() - 1) * quarter + 2) / 4]);
    (median, (high - low) / 2.0)
}

pub(super) fn summarise(values: impl Iterator<Item = f64>, decimals: usize) -> String {
    let (median, spread) = middle(values);
    let decimals = if median < 1000.0 { decimals } else { 0 };
    format!("{median:.decimals$} ±{spread:.decimals$}")
}

impl<Measurement> Table<Measurement> {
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
        let columns: Vec<Vec<_>> = (self.columns.iter())
            .map(|column| column.iter().map(&figure).collect())
            .collect();
        let cells = (columns.iter()).map(|column| summarise(column.iter().copied(), 1));
        print_line(title, cells);
        Row {
            names: &self.names,
            columns,
        }
    }
}

impl Row<'_> {
    /// Adds a line of each column over one of them. It pairs the runs of a round, as a shared
    /// machine changes its speed from one round to the next.
    pub(super) fn ratios(&self, base: usize) -> &Self {
        let cells = self.columns.iter().map(|column| {
            let pairs = column.iter().zip(&self.columns[base]);
            summarise(pairs.map(|(value, base)| value / base), 2)
        });
        print_line(&format!("  over {}", self.names[base]), cells);
        self
    }
}
