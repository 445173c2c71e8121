//! Opens a trace in whichever format it has.
