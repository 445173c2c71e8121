//! New traces from old ones: merged and cut.
