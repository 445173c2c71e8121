//! A trace as normalised text, for golden tests.
