//! The testbed and the virtual GPU, held against their documentation. Nothing here is traced.

mod command;
mod device;
mod perfetto;
