//! A layer for `tracing-subscriber`.
