//! Plays a program on a GPU with one stream, and records its trace.

use super::Trace;

const LAUNCH_US: u64 = 5;
/// From the end of a launch to the start of its work, and from the end of work to that of a wait.
const LATENCY_US: u64 = 3;

#[derive(Default)]
pub(in crate::offline::analysis) struct Program {
    pub trace: Trace,
    pub now: u64,
    /// When the GPU will have done all that was launched.
    pub busy_until: u64,
}

impl Program {
    /// Runs `body` once for each step, in a range of this name if there is one.
    pub fn of(steps: u64, range: Option<&str>, mut body: impl FnMut(&mut Self, u64)) -> Self {
        let mut program = Self::default();
        for step in 0..steps {
            match range {
                Some(name) => program.range(name, |program| body(program, step)),
                None => body(&mut program, step),
            }
        }
        program
    }

    pub fn slice(&mut self, category: &'static str, name: &str, body: impl FnOnce(&mut Self)) {
        let start = self.now;
        self.now += 1;
        body(self);
        self.now += 1;
        self.trace
            .host(category, name, (start, self.now), Vec::new());
    }

    pub fn range(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.slice("marker_api", name, body);
    }

    /// A range in which the host computes.
    pub fn work(&mut self, name: &str, time: u64) {
        self.range(name, |program| program.now += time);
    }

    pub fn call(&mut self, name: &str, time: u64) {
        self.trace.call(name, (self.now, self.now + time), &[]);
        self.now += time;
    }

    /// One call that launches these, each with its time.
    pub fn submit(&mut self, call: &str, work: &[(&str, u64)]) {
        let flow = self.trace.call(call, (self.now, self.now + LAUNCH_US), &[]);
        self.now += LAUNCH_US;
        for &(name, time) in work {
            let start = self.busy_until.max(self.now + LATENCY_US);
            self.busy_until = start + time;
            self.trace
                .work(Some(flow), name, 0, (start, self.busy_until));
        }
    }

    pub fn launch(&mut self, kernel: &str, time: u64) {
        self.submit("hipLaunchKernel", &[(kernel, time)]);
    }

    pub fn wait_in(&mut self, call: &str) {
        self.call(call, self.busy_until.saturating_sub(self.now) + LATENCY_US);
    }

    pub fn sync(&mut self) {
        self.wait_in("hipDeviceSynchronize");
    }

    /// Waits for the GPU in a way that leaves no slice.
    pub fn wait_unseen(&mut self) {
        self.now = self.now.max(self.busy_until) + LATENCY_US;
    }

    /// Runs `body` on another thread, while this one waits.
    pub fn on_thread(&mut self, thread: u32, body: impl FnOnce(&mut Self)) {
        let own = std::mem::replace(&mut self.trace.thread, thread);
        self.now += 10;
        body(self);
        self.now += 10;
        self.trace.thread = own;
    }
}
