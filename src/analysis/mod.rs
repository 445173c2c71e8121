//! Answers about a trace: where the time went, and why.
