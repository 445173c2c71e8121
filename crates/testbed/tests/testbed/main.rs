//! The testbed and the virtual GPU, checked against hand calculations. Nothing here is traced.

mod device;
mod perfetto;
