//! The testbed and the virtual GPU, checked against hand calculations. Nothing here is traced.

mod command;
mod device;
mod perfetto;
