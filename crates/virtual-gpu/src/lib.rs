//! A virtual AMD GPU (gfx90a) at the boundary of the kernel driver, for `LD_PRELOAD`.
//!
//! The unmodified ROCr and HIP runtimes run on it. `entry` catches their calls to libc and
//! libdrm, `driver` answers the ioctls of `/dev/kfd`, and one thread in `device` plays the command
//! processors and the copy engines. docs/testing.md has the model, its settings and its limits.
//!
//! The library is also loaded into shells and launchers, so it does nothing until a process looks
//! for a GPU. Rust's `std` calls the functions that `entry` replaces: for any other path or
//! descriptor they must neither allocate nor lock.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("the virtual GPU needs x86-64 Linux");

mod address;
mod builtin;
mod clock;
mod code_object;
mod device;
mod driver;
mod entry;
mod events;
mod evictions;
mod fault;
mod memory;
mod node;
mod peers;
mod power;
mod queue;
mod settings;
mod sharing;
mod signal;
mod topology;
mod truth;

/// A value for `errno`.
type Errno = std::ffi::c_int;

/// Ends the process: a test must not go on with a device that is not the one it asked for.
fn fail(reason: std::fmt::Arguments) -> ! {
    eprintln!("virtual-gpu: {reason}");
    std::process::abort()
}
