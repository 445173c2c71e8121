use crate::offline::builder::SpanArgs;

/// One event as it stands in the file. What it lacks is empty.
#[derive(Default)]
pub(super) struct RawEvent {
    pub(super) phase: String,
    pub(super) category: String,
    pub(super) name: String,
    pub(super) pid: String,
    pub(super) tid: String,
    pub(super) id: String,
    pub(super) time: String,
    pub(super) duration: String,
    pub(super) args: SpanArgs,
}
