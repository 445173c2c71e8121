//! ROCm tracing in this process, with no launcher.
