//! The roctx functions, for programs that link either roctx library.
