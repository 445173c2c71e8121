//! The figures that rocfetto is tuned for, each beside its target.

use testbed::Llama;

use super::contender::{Contender, Load, Measurement, Priority};
use super::table::{Table, print_line, summarise};
use super::{Bench, CALLS, GRAPHS, HIP, HSA, LAUNCHES};
use crate::Outcome;

const SAMPLE: &str = "--graph-sample=20";
/// As many as a small model that people use.
const LLAMA_LAYERS: u32 = 24;
const LLAMA_TOKENS: u64 = 256;

/// A measure, its target, and its value in each round.
type Figure = (&'static str, &'static str, Vec<f64>);

fn ratios(runs: &[Measurement], bases: &[Measurement], of: fn(&Measurement) -> f64) -> Vec<f64> {
    let pairs = runs.iter().zip(bases);
    pairs.map(|(run, base)| of(run) / of(base)).collect()
}

impl Bench {
    pub(super) fn targets(&self, with_llama: bool) -> Outcome {
        let llama = with_llama.then(|| Llama::bench(LLAMA_LAYERS));
        let mut priorities = vec![Priority::Normal];
        priorities.extend((Priority::best() == Priority::RealTime).then_some(Priority::RealTime));
        let figures = |&priority: &Priority| match &llama {
            Some(llama) => self.llama_figures(llama, priority),
            None => self.figures(priority),
        };
        let columns: Vec<_> = priorities.iter().map(figures).collect::<Result<_, _>>()?;
        let names = priorities.iter().map(|priority| priority.name());
        Table::<()>::start("Measure", ["target"].into_iter().chain(names), Vec::new());
        for (row, &(measure, target, _)) in columns[0].iter().enumerate() {
            let values = columns
                .iter()
                .map(|column| summarise(column[row].2.iter().copied(), 2));
            print_line(measure, [target.to_owned()].into_iter().chain(values));
        }
        Ok(())
    }

    pub(super) fn ours(&self, flags: &[&str]) -> Contender {
        Contender::rocfetto(&flags.join(" "), &self.rocfetto, flags)
    }

    pub(super) fn rounds_of<const N: usize>(
        &self,
        contenders: [Contender; N],
        load: Load,
        priority: Priority,
    ) -> Result<[Vec<Measurement>; N], String> {
        let measure = |contender: &Contender| contender.measure(&self.program, load, priority);
        let mut columns = super::interleave(&contenders, self.rounds, measure)?.into_iter();
        Ok(std::array::from_fn(|_| columns.next().unwrap_or_default()))
    }

    fn figures(&self, priority: Priority) -> Result<Vec<Figure>, String> {
        let contenders = [
            Contender::untraced(),
            self.ours(&[HSA]),
            self.ours(&[HSA, SAMPLE]),
            self.ours(&[HIP, SAMPLE]),
        ];
        let [plain, timed, sampled_hsa, sampled_hip] =
            self.rounds_of(contenders, GRAPHS, priority)?;
        let contenders = [
            Contender::untraced(),
            self.floor.clone(),
            self.ours(&[HSA]),
            self.ours(&[HIP]),
        ];
        let [untraced, floor, hsa, hip] = self.rounds_of(contenders, LAUNCHES, priority)?;
        let contenders = [self.floor.clone(), self.ours(&[HIP])];
        let [floor_of_calls, calls] = self.rounds_of(contenders, CALLS, priority)?;

        let median = |runs| ratios(runs, &plain, |run| run.median_step);
        let thread_cpu = |runs, bases| ratios(runs, bases, |run| run.thread_cpu);
        let slices = 2.0 * LAUNCHES.count as f64;
        let writer = hsa.iter().map(|run| slices / run.writer_cpu * 1e3);
        Ok(vec![
            (
                "replay, hsa, over untraced",
                "1.15",
                ratios(&timed, &plain, |run| run.wall),
            ),
            ("  its median", "", median(&timed)),
            (
                "median replay, hsa, 1 in 20 timed",
                "1.05",
                median(&sampled_hsa),
            ),
            (
                "median replay, hip, 1 in 20 timed",
                "1.05",
                median(&sampled_hip),
            ),
            (
                "launch's CPU, hsa, over untraced",
                "1.25",
                thread_cpu(&hsa, &untraced),
            ),
            (
                "launch's CPU, hip, over the floor",
                "1.10",
                thread_cpu(&hip, &floor),
            ),
            (
                "call's CPU, over the floor",
                "1.25",
                thread_cpu(&calls, &floor_of_calls),
            ),
            (
                "writer, M slices a second of its CPU",
                "4",
                writer.collect(),
            ),
        ])
    }

    fn llama_figures(&self, llama: &Llama, priority: Priority) -> Result<Vec<Figure>, String> {
        let contenders = [
            Contender::untraced(),
            self.ours(&[HSA]),
            self.ours(&[HSA, SAMPLE]),
        ];
        let decode = |contender: &Contender| contender.decode(llama, LLAMA_TOKENS, priority);
        let columns = super::interleave(&contenders, self.rounds, decode)?;
        let fewer = |column: usize| {
            let pairs = columns[column].iter().zip(&columns[0]);
            pairs
                .map(|(run, base)| 100.0 * (1.0 - run.tokens_a_second / base.tokens_a_second))
                .collect()
        };
        let bytes = columns[1].iter().map(|run| run.bytes_a_kernel);
        Ok(vec![
            ("llama.cpp, hsa, % fewer tokens a second", "2", fewer(1)),
            ("  with 1 replay in 20 timed", "", fewer(2)),
            ("llama.cpp, hsa, bytes a kernel", "24", bytes.collect()),
        ])
    }
}
