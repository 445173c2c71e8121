//! A thread's states, from its context switches or from the kernel's totals.

use super::task::Schedule;
use crate::spool::record::{StateSpan, ThreadState};

/// A thread that is off its core for less than this counts as running, which keeps a trace small.
const SHORTEST_NANOS: u64 = 50_000;
/// The end of a block may turn out to be a wait for a core, so this much of it is held back.
const HELD_BACK_NANOS: u64 = 200_000_000;

fn push(spans: &mut Vec<StateSpan>, span: StateSpan) {
    match spans.last_mut() {
        _ if span.start >= span.end => {}
        Some(last) if (last.end, last.state) == (span.start, span.state) => last.end = span.end,
        _ => spans.push(span),
    }
}

/// A switch says whether a thread was preempted, but not when a blocked one was woken. So the time
/// for which it has waited, less its preemptions, is put at the ends of its blocks.
pub(super) struct FromSwitches {
    /// With its start. `None` after switches were lost.
    current: Option<(ThreadState, u64)>,
    /// The time before this is in `ended`, or has been taken.
    since: u64,
    ended: Vec<StateSpan>,
    /// The length of all blocks that have ended since the last take, the short ones too.
    blocked: u64,
    /// The part of [`Schedule::waited`] that is accounted for, if that is known.
    waited: Option<u64>,
}

impl FromSwitches {
    pub(super) fn new(now: u64, state: ThreadState, schedule: Option<Schedule>) -> Self {
        Self {
            current: Some((state, now)),
            since: now,
            ended: Vec::new(),
            blocked: 0,
            waited: schedule.map(|schedule| schedule.waited),
        }
    }

    fn end_at(&mut self, time: u64, state: ThreadState) {
        let span = StateSpan {
            start: self.since,
            end: time,
            state,
            is_estimated: false,
        };
        push(&mut self.ended, span);
        self.since = self.since.max(time);
    }

    pub(super) fn switch(&mut self, time: u64, to: ThreadState) {
        let Some((state, start)) = self.current.replace((to, time)) else {
            self.since = self.since.max(time);
            return;
        };
        let state = match (state, to) {
            // `/proc`, which gave the first state, does not tell these two apart.
            (ThreadState::Running, ThreadState::Running) => ThreadState::Preempted,
            (_, ThreadState::Running) => state,
            _ => ThreadState::Running,
        };
        let length = time.saturating_sub(start);
        match state {
            ThreadState::Preempted => self.waited = self.waited.map(|waited| waited + length),
            ThreadState::Blocked => self.blocked += time.saturating_sub(self.since),
            _ => {}
        }
        let is_short = length < SHORTEST_NANOS;
        self.end_at(
            time,
            if is_short {
                ThreadState::Running
            } else {
                state
            },
        );
    }

    pub(super) fn lose_track(&mut self) {
        self.current = None;
        self.waited = None;
    }

    /// What is known since the last call. Without `now`, the thread has ended.
    pub(super) fn take(&mut self, now: Option<u64>, schedule: Option<Schedule>) -> Vec<StateSpan> {
        let total = schedule.map_or(0, |schedule| schedule.waited);
        let unexplained = self.waited.map_or(0, |waited| total.saturating_sub(waited));
        // A preemption that ends between the reading of the total and now is in the next total.
        self.waited = Some(
            self.waited
                .map_or(total, |waited| waited.clamp(total, total + HELD_BACK_NANOS)),
        );
        let blocked = std::mem::take(&mut self.blocked).max(unexplained).max(1);
        let mut spans = Vec::new();
        for span in std::mem::take(&mut self.ended) {
            let share =
                u128::from(span.end - span.start) * u128::from(unexplained) / u128::from(blocked);
            let woken = match (span.state, share as u64) {
                (ThreadState::Blocked, wait @ SHORTEST_NANOS..) => span.end - wait,
                _ => span.end,
            };
            push(&mut spans, StateSpan { end: woken, ..span });
            let waiting = StateSpan {
                start: woken,
                state: ThreadState::Runnable,
                is_estimated: true,
                ..span
            };
            push(&mut spans, waiting);
        }
        match self.current.zip(now) {
            Some(((state @ ThreadState::Running, _), now)) => self.end_at(now, state),
            Some(((state, _), now)) => self.end_at(now.saturating_sub(HELD_BACK_NANOS), state),
            None => {}
        }
        spans.append(&mut self.ended);
        spans
    }
}

/// Totals say how long each state lasted between two looks, but not when.
pub(super) struct FromCounters {
    since: u64,
    schedule: Schedule,
    was_blocked: bool,
}

impl FromCounters {
    pub(super) fn new(now: u64, schedule: Option<Schedule>) -> Self {
        Self {
            since: now,
            schedule: schedule.unwrap_or_default(),
            was_blocked: false,
        }
    }

    pub(super) fn take(
        &mut self,
        now: u64,
        is_runnable: bool,
        schedule: Schedule,
    ) -> Vec<StateSpan> {
        let before = std::mem::replace(&mut self.schedule, schedule);
        let was_blocked = std::mem::replace(&mut self.was_blocked, !is_runnable);
        let length = now.saturating_sub(self.since);
        let waited = schedule.waited.saturating_sub(before.waited).min(length);
        let ran = schedule.ran.saturating_sub(before.ran).min(length - waited);
        let rest = length - waited - ran;
        // For a runnable thread the rest may be a wait or a run that the totals do not have yet.
        let blocked = match (is_runnable, schedule == before) {
            (true, true) => 0,
            (false, true) => rest.saturating_sub(HELD_BACK_NANOS),
            (true, false) if !was_blocked => rest.saturating_sub(HELD_BACK_NANOS),
            _ => rest,
        };
        self.was_blocked |= was_blocked && schedule == before;
        let mut parts = [
            (ThreadState::Preempted, waited),
            (ThreadState::Running, ran),
            (ThreadState::Blocked, blocked),
        ];
        parts.rotate_right(was_blocked.into());
        let mut spans = Vec::new();
        for (state, nanos) in parts {
            let span = StateSpan {
                start: self.since,
                end: self.since + nanos,
                state: if nanos < SHORTEST_NANOS {
                    ThreadState::Running
                } else {
                    state
                },
                is_estimated: true,
            };
            push(&mut spans, span);
            self.since = span.end;
        }
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::ThreadState::*;
    use super::*;

    const MS: u64 = 1_000_000;

    fn totals(ran: u64, waited: u64) -> Schedule {
        Schedule {
            ran: ran * MS,
            waited: waited * MS,
            turns: 1,
        }
    }

    fn in_ms(spans: Vec<StateSpan>) -> Vec<(u64, u64, ThreadState)> {
        let plain = |span: StateSpan| (span.start / MS, span.end / MS, span.state);
        spans.into_iter().map(plain).collect()
    }

    #[test]
    fn a_wait_that_no_preemption_explains_ends_a_block() {
        let mut states = FromSwitches::new(0, Running, Some(totals(0, 100)));
        for (time, to) in [(2, Preempted), (5, Running), (6, Blocked), (16, Running)] {
            states.switch(time * MS, to);
        }
        // Too short to show.
        states.switch(17 * MS, Blocked);
        states.switch(17 * MS, Running);
        let spans = states.take(Some(20 * MS), Some(totals(7, 107)));
        let expected = [
            (0, 2, Running),
            (2, 5, Preempted),
            (5, 6, Running),
            (6, 12, Blocked),
            (12, 16, Runnable),
            (16, 17, Running),
            (17, 20, Running),
        ];
        assert_eq!(in_ms(spans), expected);
    }

    #[test]
    fn nothing_is_said_of_the_time_in_which_switches_were_lost() {
        let mut states = FromSwitches::new(0, Running, Some(totals(0, 0)));
        states.lose_track();
        states.switch(10 * MS, Blocked);
        states.switch(15 * MS, Running);
        assert_eq!(
            in_ms(states.take(None, Some(totals(1, 9)))),
            [(10, 15, Blocked)]
        );
    }

    #[test]
    fn a_long_wait_for_a_core_is_not_taken_for_a_block_before_the_totals_have_it() {
        let mut states = FromCounters::new(0, Some(totals(0, 0)));
        assert_eq!(
            in_ms(states.take(20 * MS, true, totals(5, 0))),
            [(0, 5, Running)]
        );
        assert_eq!(in_ms(states.take(40 * MS, true, totals(5, 0))), []);
        let spans = states.take(60 * MS, false, totals(15, 40));
        assert_eq!(
            in_ms(spans),
            [(5, 45, Preempted), (45, 55, Running), (55, 60, Blocked)]
        );
    }
}
