mod hostile;
mod random;
mod round_trip;
pub(crate) mod script;
