//! The kernels with which the runtimes copy and fill memory: the only ones that have an effect.

use crate::address::Address;
use crate::memory::{Memory, PAGE_BYTES};

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    Copy,
    CopyRect,
    CopyRectAligned,
    Fill,
    Fill2d,
    StreamWrite,
    /// ROCr's fill kernel or one of its two copy kernels.
    Rocr,
}

impl Builtin {
    pub fn recognise(symbol: &str, descriptor: Address) -> Option<Self> {
        if symbol.is_empty() {
            // ROCr gives each of its kernels a page, with the code 256 bytes in.
            let is_rocr =
                descriptor.0.is_multiple_of(PAGE_BYTES) && descriptor.at(16).read::<u64>() == 256;
            return is_rocr.then_some(Self::Rocr);
        }
        Some(
            match symbol.strip_prefix("__amd_rocclr_")?.strip_suffix(".kd")? {
                "copyBuffer" => Self::Copy,
                "copyBufferRect" => Self::CopyRect,
                "copyBufferRectAligned" => Self::CopyRectAligned,
                "fillBufferAligned" => Self::Fill,
                "fillBufferAligned2D" => Self::Fill2d,
                "streamOpsWrite" => Self::StreamWrite,
                _ => return None,
            },
        )
    }

    pub fn run(self, memory: &Memory, arguments: Address, grid_width: u32) {
        match self {
            Self::Copy => {
                let [from, to, bytes] = arguments.read();
                memory.host(to).copy_from(memory.host(from), bytes);
            }
            Self::CopyRect => copy_rect(memory, arguments, false),
            Self::CopyRectAligned => copy_rect(memory, arguments, true),
            Self::Fill => fill(memory, arguments),
            Self::Fill2d => fill_2d(memory, arguments),
            Self::StreamWrite => match arguments.read::<[u64; 3]>() {
                [0, wide, value] => memory.host(wide).store_u64(value),
                [narrow, _, value] => memory.host(narrow).store_u32(value as u32),
            },
            Self::Rocr => run_rocr(memory, arguments, grid_width),
        }
    }
}

fn fill(memory: &Memory, arguments: Address) {
    let [start, pattern, sizes, end]: [u64; 4] = arguments.read();
    let width = (sizes & 0xffff_ffff) * (sizes >> 32);
    if width > 0 {
        repeat(
            memory.host(start),
            memory.host(pattern),
            width,
            end.saturating_sub(start).div_ceil(width),
        );
    }
}

/// Writes `count` copies of a pattern, doubling what it has written each time.
fn repeat(out: Address, pattern: Address, width: u64, count: u64) {
    let total = width * count;
    let mut done = width.min(total);
    out.copy_from(pattern, done);
    while done < total {
        let step = done.min(total - done);
        out.at(done).copy_from(out, step);
        done += step;
    }
}

fn fill_2d(memory: &Memory, arguments: Address) {
    // There is a pointer for each element size, from 1 to 8 bytes, and only one is set.
    let buffers: [u64; 4] = arguments.read();
    let [pattern, pattern_length, origin, width, height, pitch]: [u64; 6] = arguments.at(32).read();
    let shift = buffers.iter().rposition(|&buffer| buffer != 0).unwrap_or(0);
    let out = memory.host(buffers[shift]);
    let pattern = memory.host(pattern);
    for y in 0..height {
        for x in 0..width {
            let element = out.at((origin + y * pitch + x) << shift);
            element.copy_from(pattern, (pattern_length & 0xffff_ffff) << shift);
        }
    }
}

fn copy_rect(memory: &Memory, arguments: Address, aligned: bool) {
    let [
        [source, target, ..],
        from,
        to,
        [width, height, depth, alignment],
    ]: [[u64; 4]; 4] = arguments.read();
    let unit = if aligned { alignment } else { 1 };
    for z in 0..depth {
        for y in 0..height {
            let row = |base: u64, [row_pitch, slice_pitch, origin, _]: [u64; 4]| {
                memory.host(base + (origin + y * row_pitch + z * slice_pitch) * unit)
            };
            row(target, to).copy_from(row(source, from), width * unit);
        }
    }
}

/// ROCr's kernels are told apart by where their arguments end, which is with the size of the grid.
fn run_rocr(memory: &Memory, arguments: Address, grid_width: u32) {
    let argument = |index| arguments.element::<u64>(index);
    let ends_at = |word| arguments.element::<u32>(word) == grid_width;
    let start = argument(0);
    if ends_at(7) {
        return memory
            .host(start)
            .fill_words(argument(3) as u32, (argument(2) - start) / 4);
    }
    let end = if ends_at(12) {
        argument(4)
    } else if ends_at(20) {
        argument(8)
    } else {
        return;
    };
    memory
        .host(argument(1))
        .copy_from(memory.host(start), end - start);
}
