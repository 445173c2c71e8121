//! The exported functions, which take the place of libc's and libdrm's.

mod buffers;
mod c_library;
mod drm;
