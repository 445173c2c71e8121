//! A tracer for ROCm programs that streams Perfetto traces.
