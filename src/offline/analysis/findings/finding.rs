use serde::Serialize;

use crate::offline::analysis::site::Site;

/// A finding must gain this share of the time. If none does and the run is not healthy, the second.
pub(super) const NOTABLE_PERCENT: [u64; 2] = [5, 1];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingKind {
    HostWork,
    NoCore,
    Synchronization,
    LaunchBound,
    PageableCopies,
    Copies,
    StreamWait,
    Stall,
    Allocation,
    Communication,
    Straggler,
    Hang,
    Throttling,
    Eviction,
    Queued,
    Unexplained,
    Kernels,
}

/// Its fields are keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub kind: FindingKind,
    /// What happens, as a sentence.
    pub text: String,
    /// The call, kernel or slice that it is about.
    pub name: Option<String>,
    /// Over all steady steps.
    pub cost_ns: u64,
    /// The most that mending it can gain. The trace cannot tell how fast a kernel could be.
    pub gain_ns: Option<u64>,
    /// The cost's share of the steady steps.
    pub percent: f64,
    #[serde(flatten)]
    pub site: Site,
    /// When its largest instance begins.
    pub at_ns: u64,
    pub advice: String,
    /// Why the evidence is weak, and what to record for better.
    pub doubt: Option<String>,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, text: String, advice: &str) -> Self {
        Self {
            kind,
            text,
            name: None,
            cost_ns: 0,
            gain_ns: None,
            percent: 0.0,
            site: Site::default(),
            at_ns: 0,
            advice: advice.to_owned(),
            doubt: None,
        }
    }

    /// If so, its cost says more as a whole than for each step.
    pub(crate) fn happens_once(&self) -> bool {
        self.kind == FindingKind::Stall
    }

    /// It goes before the others.
    pub(super) fn add_doubt(&mut self, doubt: &str) {
        let others = self
            .doubt
            .take()
            .map_or(String::new(), |it| format!(" {it}"));
        self.doubt = Some(format!("{doubt}{others}"));
    }

    pub(super) fn costing(mut self, cost_ns: u64, at_ns: u64) -> Self {
        (self.cost_ns, self.gain_ns, self.at_ns) = (cost_ns, Some(cost_ns), at_ns);
        self
    }
}
