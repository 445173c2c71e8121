//! Chrome JSON, in and out.
