//! The names of slices, numbered, and what each says about its slice.

use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::communication::Communication;
use super::frames;
use crate::event::calls::CallEffect;
use crate::event::category::{self, CategoryKind};
use crate::event::frame::FrameText;
use crate::event::name::{self, stem};
use crate::event::{Track, TrackKind, nvtx};
use crate::spool::record::Metric;

const MAX_CATEGORIES: usize = 64;
const MAX_NAMES_IN_CATEGORY: usize = 10_000;
const MAX_NAMES: usize = 40_000;
const MAX_NAME_BYTES: usize = 32 << 20;
const OTHER_NAMES: &str = "(other names)";
const OTHER_CATEGORIES: &str = "(other categories)";
/// The PyTorch profiler's category for the frames of `with_stack`.
pub(super) const PYTHON_FRAMES: &str = "python_function";
/// The categories of the names that are made of a stack's frames.
pub(super) const FUNCTIONS: &str = "function";
pub(super) const LINES: &str = "line";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NameId(pub u16);

/// What a slice is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum SliceKind {
    /// A marker range.
    Range,
    /// A Python function.
    Frame,
    /// Anything else on the host, such as an operator of PyTorch.
    Host,
    Call(CallEffect),
    Work(WorkKind),
    /// A barrier packet: the device only waits in it.
    Barrier,
    /// An allocation or a free. The name is that of the memory's agent.
    Memory,
    /// No slice: a function in a `stack`, or a line of the function around it.
    StackFrame {
        is_own: bool,
        is_line: bool,
    },
    /// What the launcher has seen of a thread or process.
    Observed(Seen),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Seen {
    Sample,
    Running,
    Blocked,
    /// It was ready to run, and did not.
    NoCore,
    Throttled,
    /// A value of a [`Gauge`].
    Reading,
}

/// A counter of a GPU's that the analyses read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Gauge {
    Power,
    Clock,
    Temperature,
    ThrottledByPower,
    ThrottledByHeat,
}

impl Gauge {
    pub const COUNT: usize = 5;
    /// In the order of their declaration.
    pub const ALL: [(Self, Metric); Self::COUNT] = [
        (Self::Power, Metric::Power),
        (Self::Clock, Metric::GpuClock),
        (Self::Temperature, Metric::Temperature),
        (Self::ThrottledByPower, Metric::ThrottledByPower),
        (Self::ThrottledByHeat, Metric::ThrottledByHeat),
    ];

    pub fn of(track: &Track) -> Option<Self> {
        Self::ALL.into_iter().find_map(|(gauge, metric)| {
            let (name, unit) = metric.counter();
            (track.name == name && track.kind == TrackKind::Counter(unit)).then_some(gauge)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum WorkKind {
    Compute,
    Communication,
    Copy,
    /// The time in which replays may run whose work is not in the trace.
    Untimed,
}

/// What a call is for, beyond how it waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Other,
    /// It allocates, pins or frees memory.
    Allocation,
    /// It asks whether work is done.
    Query,
    GraphLaunch,
    /// It puts a function of the host into a stream.
    HostFunction,
}

impl Purpose {
    fn of(function: &str) -> Self {
        const WORDS: [(&str, Purpose); 16] = [
            ("GraphLaunch", Purpose::GraphLaunch),
            ("Graph", Purpose::Other),
            ("StreamQuery", Purpose::Query),
            ("EventQuery", Purpose::Query),
            ("LaunchHostFunc", Purpose::HostFunction),
            ("StreamAddCallback", Purpose::HostFunction),
            ("Malloc", Purpose::Allocation),
            ("MemAlloc", Purpose::Allocation),
            ("HostAlloc", Purpose::Allocation),
            ("MemCreate", Purpose::Allocation),
            ("MemRelease", Purpose::Allocation),
            ("Free", Purpose::Allocation),
            ("HostRegister", Purpose::Allocation),
            ("HostUnregister", Purpose::Allocation),
            ("_allocate", Purpose::Allocation),
            ("_free", Purpose::Allocation),
        ];
        let known = WORDS.iter().find(|(word, _)| function.contains(word));
        known.map_or(Self::Other, |&(_, purpose)| purpose)
    }
}

impl SliceKind {
    fn on_host(category: &str, name: &str) -> Self {
        match category::kind_of(category) {
            CategoryKind::Range => Self::Range,
            CategoryKind::Call => Self::Call(CallEffect::of(name)),
            _ if category == PYTHON_FRAMES => Self::Frame,
            _ if category == category::CPU_SAMPLE => Self::Observed(Seen::Sample),
            _ if category == category::GPU_METRICS => Self::Observed(Seen::Reading),
            _ if category == category::THREAD_STATE => Self::Observed(match name {
                name::BLOCKED => Seen::Blocked,
                name::PREEMPTED | name::RUNNABLE => Seen::NoCore,
                name::THROTTLED => Seen::Throttled,
                _ => Seen::Running,
            }),
            _ => Self::Host,
        }
    }

    fn on_device(category: &str, name: &str, communication: &Communication) -> Self {
        const COPIES: [&str; 4] = ["Memcpy", "Memset", "__amd_rocclr_copy", "__amd_rocclr_fill"];
        let bare = name.strip_prefix("void ").unwrap_or(name);
        match category::kind_of(category) {
            CategoryKind::Barrier => Self::Barrier,
            CategoryKind::Copy => Self::Work(WorkKind::Copy),
            _ if category == category::GRAPH_REPLAY => Self::Work(WorkKind::Untimed),
            _ if COPIES.iter().any(|prefix| bare.starts_with(prefix)) => Self::Work(WorkKind::Copy),
            _ if communication.includes(name) => Self::Work(WorkKind::Communication),
            _ => Self::Work(WorkKind::Compute),
        }
    }

    /// Whether the slice cannot end before every rank has begun its own.
    fn is_collective(self, name: &str) -> bool {
        match self {
            Self::Range | Self::Host => {
                let prefixes = ["MPI_Barrier", "MPI_All", "gloo:"];
                name == "barrier" || prefixes.iter().any(|prefix| name.starts_with(prefix))
            }
            _ => self == Self::Work(WorkKind::Communication),
        }
    }
}

/// Where a name was met.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Host,
    Device,
    Memory,
    Stack,
}

pub(super) struct KnownName {
    pub text: Rc<str>,
    pub category: Rc<str>,
    pub kind: SliceKind,
    pub purpose: Purpose,
    pub collective: bool,
    /// The first range whose name differs from this one only in a number at its end.
    pub family: NameId,
    /// It is the first of a family of several.
    has_family: bool,
}

impl KnownName {
    /// Whether the arrow of such a slice, if it has one, leads only to a barrier.
    pub fn only_orders(&self) -> bool {
        let orders = |call: CallEffect| {
            call.synchronizes()
                || matches!(
                    call,
                    CallEffect::RecordsEvent | CallEffect::StreamWaitsForEvent
                )
        };
        self.purpose == Purpose::HostFunction
            || matches!(self.kind, SliceKind::Call(call) if orders(call))
    }

    /// A Python function that has no source, such as `sleep`.
    pub fn is_built_in(&self) -> bool {
        self.kind == SliceKind::Frame && self.text.starts_with("<built-in")
    }
}

struct KnownCategory {
    text: Rc<str>,
    side: Side,
    ids: FxHashMap<Rc<str>, NameId>,
    /// What stands for the names past the limits. They keep their kind.
    others: FxHashMap<SliceKind, NameId>,
}

#[derive(Default)]
pub(super) struct SliceNames {
    pub communication: Communication,
    categories: Vec<KnownCategory>,
    names: Vec<KnownName>,
    /// By the text before the number.
    families: FxHashMap<Box<str>, NameId>,
    bytes: usize,
    /// Some names were past the limits.
    pub overflowed: bool,
}

impl SliceNames {
    pub fn id(&mut self, side: Side, category: &str, text: &str) -> NameId {
        let at = self.category(side, category);
        match self.categories[at].ids.get(text) {
            Some(&id) => id,
            None => self.new_id(at, text),
        }
    }

    /// Other tools leave the suffixes of `emit_nvtx()` in a range's name.
    fn new_id(&mut self, at: usize, text: &str) -> NameId {
        let category = &self.categories[at];
        let is_range = category::kind_of(&category.text) == CategoryKind::Range;
        let bare = nvtx::split_suffixes(text).filter(|_| is_range);
        let bare = bare.map_or(text, |(operator, _)| operator);
        match category.ids.get(bare) {
            Some(&id) => id,
            None => self.add(at, bare),
        }
    }

    fn category(&mut self, side: Side, text: &str) -> usize {
        let same = |known: &KnownCategory| known.side == side && *known.text == *text;
        if let Some(at) = self.categories.iter().position(same) {
            return at;
        }
        if self.categories.len() >= MAX_CATEGORIES && text != OTHER_CATEGORIES {
            self.overflowed = true;
            return self.category(side, OTHER_CATEGORIES);
        }
        self.categories.push(KnownCategory {
            text: text.into(),
            side,
            ids: FxHashMap::default(),
            others: FxHashMap::default(),
        });
        self.categories.len() - 1
    }

    fn add(&mut self, category: usize, text: &str) -> NameId {
        let category = &mut self.categories[category];
        let kind = match category.side {
            Side::Host => SliceKind::on_host(&category.text, text),
            Side::Device => SliceKind::on_device(&category.text, text, &self.communication),
            Side::Memory => SliceKind::Memory,
            Side::Stack => SliceKind::StackFrame {
                is_own: frames::is_own(FrameText::parse(text)),
                is_line: &*category.text == LINES,
            },
        };
        let id = NameId(self.names.len() as u16);
        let fits = category.ids.len() < MAX_NAMES_IN_CATEGORY
            && self.names.len() < MAX_NAMES
            && self.bytes + text.len() <= MAX_NAME_BYTES;
        let text: Rc<str> = if fits {
            self.bytes += text.len();
            let text = Rc::from(text);
            category.ids.insert(Rc::clone(&text), id);
            text
        } else {
            self.overflowed = true;
            let other = *category.others.entry(kind).or_insert(id);
            if other != id {
                return other;
            }
            OTHER_NAMES.into()
        };
        let mut family = id;
        if let Some(stem) = stem(&text).filter(|_| kind == SliceKind::Range) {
            family = *self.families.entry(stem.into()).or_insert(id);
        }
        if family != id {
            self.names[usize::from(family.0)].has_family = true;
        }
        self.names.push(KnownName {
            family,
            has_family: false,
            purpose: match kind {
                SliceKind::Call(_) => Purpose::of(&text),
                _ => Purpose::Other,
            },
            collective: kind.is_collective(&text),
            category: Rc::clone(&category.text),
            text,
            kind,
        });
        id
    }

    /// The family of the range that was given this id for this text.
    pub fn range_family(&self, id: NameId, text: &str) -> NameId {
        let known = self.overflowed.then(|| self.families.get(stem(text)?));
        known.flatten().copied().unwrap_or(self[id].family)
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NameId, &KnownName)> {
        (0..).map(NameId).zip(&self.names)
    }

    pub fn text(&self, id: NameId) -> String {
        self[id].text.to_string()
    }

    /// As in `step *`, for the first of `step 1` and `step 2`.
    pub fn family_text(&self, id: NameId) -> String {
        match stem(&self[id].text).filter(|_| self[id].has_family) {
            Some(stem) => format!("{stem}*"),
            None => self.text(id),
        }
    }
}

impl Index<NameId> for SliceNames {
    type Output = KnownName;

    fn index(&self, id: NameId) -> &KnownName {
        &self.names[usize::from(id.0)]
    }
}

pub(super) fn as_text<S: serde::Serializer>(
    text: &Rc<str>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}
