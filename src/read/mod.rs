//! Reads a trace file back into events.
