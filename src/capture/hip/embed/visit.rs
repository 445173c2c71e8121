//! HIP for a trace that the tool library starts late. Unlike `rocm::attach`, it also hooks HSA,
//! leaves another tracer alone, and takes all hooks out again at the end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attach::Attachment;
use super::unknown_hip;
use crate::capture::hip::callback::callback;
use crate::capture::hip::late_start::LateStart;
use crate::capture::hip::settle::{handlers, probe};
use crate::capture::hip::{
    LIBRARY, callback_slot, copy_times, graphs, layout_in, register_function,
};
use crate::capture::runtime::running_hsa;
use crate::capture::tables::Tables;
use crate::capture::tracer_slot::TracerSlot;
use crate::capture::{Session, live_tables};
use crate::sys::library::Library;
use crate::tracer::Source;

/// Most programs have less work than this queued.
const EARLIER_WORK: Duration = Duration::from_millis(200);
/// An event thread that answers within this time has caught up.
const MAX_LAG: Duration = Duration::from_millis(50);
const MAX_CATCHING_UP: Duration = Duration::from_secs(3);

const IS_BEHIND: &str =
    "ROCr's event thread is busy or far behind, and HIP could then crash under a tracer; try again";
const STAYS_SLOWER: &str =
    "HIP 6 cannot safely stop timing a graph, so launches and replays stay somewhat slower";

pub(crate) struct Visit {
    session: Arc<Session>,
    late_start: LateStart,
    /// `None` until HIP is loaded.
    hold: Option<(Attachment, TracerSlot)>,
    /// `None` until HSA runs.
    tables: Option<Tables>,
}

/// Whether a HIP is loaded. An error says why it cannot be traced.
pub(crate) fn check_hip() -> Result<bool, String> {
    let Some(library) = Library::find(LIBRARY) else {
        return Ok(false);
    };
    let register = (layout_in(&library).and_then(|_| register_function(&library)))
        .map_err(|reason| unknown_hip(&library)(reason).to_string())?;
    // SAFETY: HIP is never unloaded.
    match unsafe { TracerSlot::other_tool(register, callback::<Attachment>) } {
        Some(tool) => Err(format!(
            "HIP has room for one tracer, and {tool} has it; stop that one first"
        )),
        None => Ok(true),
    }
}

/// HIP 7 reports a graph's replays to any callback, also those from before it came, and crashes if
/// the graph has been freed by then. We can prevent that only for the handlers that we have seen
/// added, so the earlier ones get time to run.
fn let_earlier_replays_end() -> Result<(), String> {
    std::thread::sleep(EARLIER_WORK);
    handlers::keep_in_order();
    let since = Instant::now();
    while since.elapsed() < MAX_CATCHING_UP {
        let asked = Instant::now();
        handlers::wait();
        probe::wait();
        if asked.elapsed() < MAX_LAG {
            return Ok(());
        }
    }
    Err(IS_BEHIND.into())
}

impl Visit {
    pub(crate) fn begin(session: &Arc<Session>) -> Result<Self, String> {
        let mut visit = Self {
            session: Arc::clone(session),
            late_start: LateStart::new(),
            hold: None,
            tables: None,
        };
        visit.catch_up(live_tables::find())?;
        Ok(visit)
    }

    /// Hooks whatever of HIP and HSA has come since the last time.
    pub(crate) fn catch_up(&mut self, tables: Option<Tables>) -> Result<(), String> {
        if self.hold.is_none() && !check_hip()? {
            return Ok(());
        }
        if let Some(tables) = tables {
            if !handlers::is_watching() {
                handlers::watch(tables);
            }
            copy_times::watch_once(tables);
            self.tables = Some(tables);
        }
        if self.hold.is_none() {
            let attachment = Attachment::new(&self.session, self.late_start.clone());
            let attachment = attachment.map_err(|error| error.to_string())?;
            if self.late_start.hsa_was_running() && attachment.reads_freed_graphs() {
                let_earlier_replays_end().inspect_err(|_| {
                    self.tables.into_iter().for_each(handlers::stop_watching);
                    attachment.stop();
                })?;
            }
            // SAFETY: the callback follows the protocol, and neither we nor HIP are ever unloaded.
            let slot = unsafe { TracerSlot::take(attachment.register, callback::<Attachment>) };
            self.hold = Some((attachment, slot));
        }
        Ok(())
    }

    pub(crate) fn tables(&self) -> Option<Tables> {
        self.tables
    }

    pub(crate) fn settle(&self) {
        self.hold
            .iter()
            .for_each(|(attachment, _)| attachment.settle());
    }

    /// Returns what the user should know.
    pub(crate) fn end(self) -> Option<String> {
        let Some((attachment, slot)) = self.hold else {
            return Library::find(LIBRARY).and(running_hsa()).map(|_| {
                "HIP started during the trace without telling rocfetto, so its work is missing; \
                 load HIP first"
                    .into()
            });
        };
        let note = if slot.is_lost() {
            Some(callback_slot::describe_loss(&slot))
        } else if graphs::has_timed_kept_packets() {
            Some(STAYS_SLOWER.into())
        } else {
            slot.give_back();
            // A report that is under way must end while the program's frees still wait for it.
            handlers::wait();
            self.tables.into_iter().for_each(handlers::stop_watching);
            None
        };
        attachment.stop();
        note
    }
}
