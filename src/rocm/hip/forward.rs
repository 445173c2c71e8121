//! HIP's callbacks as another tracer forwards them.
