//! Perfetto's TraceConfig text format.
