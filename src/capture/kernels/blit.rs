//! The kernels with which HIP and OpenCL copy and fill memory. They are shown as copies.

use crate::capture::Session;
use crate::capture::pointers::Direction;
use crate::spool::record::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blit {
    Copy,
    CopyRectangle {
        is_aligned: bool,
    },
    Fill,
    FillRectangle,
    /// With the name that HIP gives such a copy.
    Image(&'static str),
}

/// What a blit kernel's arguments say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BlitArguments {
    /// The source and the destination of a copy between buffers.
    pub(crate) addresses: Option<[u64; 2]>,
    /// `None` for an image, and for a layout of arguments that we do not know.
    pub(crate) bytes: Option<u64>,
}

impl Blit {
    #[inline]
    pub(crate) fn of(symbol: &[u8]) -> Option<Self> {
        let name = symbol.strip_prefix(b"__amd_rocclr_")?;
        Some(match name.strip_suffix(b".kd").unwrap_or(name) {
            b"copyBuffer" | b"copyBufferAligned" => Self::Copy,
            b"copyBufferRect" => Self::CopyRectangle { is_aligned: false },
            b"copyBufferRectAligned" => Self::CopyRectangle { is_aligned: true },
            b"fillBufferAligned" => Self::Fill,
            b"fillBufferAligned2D" => Self::FillRectangle,
            b"copyImage" | b"copyImage1DA" => Self::Image("CopyImage"),
            b"copyImageToBuffer" => Self::Image("CopyImageToBuffer"),
            b"copyBufferToImage" => Self::Image("CopyBufferToImage"),
            b"fillImage" => Self::Image("FillImage"),
            _ => return None,
        })
    }

    pub(crate) fn is_buffer_copy(self) -> bool {
        matches!(self, Self::Copy | Self::CopyRectangle { .. })
    }

    pub(crate) fn is_rectangular(self) -> bool {
        matches!(self, Self::CopyRectangle { .. })
    }

    pub(crate) fn is_fill(self) -> bool {
        matches!(self, Self::Fill | Self::FillRectangle)
    }

    pub(crate) fn name(self, session: &Session, direction: Option<Direction>) -> Name {
        let names = &session.copy_names;
        match (self, direction) {
            (Self::Image(name), _) => session.name(name),
            _ if self.is_fill() => names.fill,
            (_, Some(direction)) => names.of(direction, self.is_rectangular()),
            (_, None) => names.undirected,
        }
    }

    /// `word` reads the kernel's arguments, eight bytes at a time.
    pub(crate) fn read(self, word: impl Fn(usize) -> u64) -> BlitArguments {
        let addresses = self.is_buffer_copy().then(|| [word(0), word(1)]);
        let halves = |word: u64| (word & u64::from(u32::MAX), word >> u32::BITS);
        let product = |factors: &[u64]| {
            factors
                .iter()
                .try_fold(1u64, |all, &it| all.checked_mul(it))
        };
        // ROCm 6.2 changed the arguments of the first two. The checks tell the layouts apart.
        let bytes = match self {
            Self::Copy => addresses.and_then(|[_, to]| {
                let (bytes, (remainder, _), end) = (word(2), halves(word(3)), word(4));
                (to.wrapping_add(bytes) == end.wrapping_add(remainder)).then_some(bytes)
            }),
            Self::Fill => {
                let (_, alignment) = halves(word(2));
                let is_known = alignment.is_power_of_two() && alignment <= 16;
                word(3).checked_sub(word(0)).filter(|_| is_known)
            }
            Self::CopyRectangle { is_aligned } => {
                let unit = if is_aligned { word(15) } else { 1 };
                product(&[word(12), word(13), word(14), unit])
            }
            // There is a pointer for each size of element. Only with bytes is the width's unit plain.
            Self::FillRectangle => product(&[word(7), word(8)]).filter(|_| word(0) != 0),
            Self::Image(_) => None,
        };
        BlitArguments { addresses, bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The virtual GPU runs neither layout.
    #[test]
    fn the_arguments_of_rocm_before_6_2_give_no_size() {
        const BUFFER: u64 = 0x7f12_3400_0000;
        let read = |blit: Blit, words: &[u64]| blit.read(|index| words[index]);
        // Source, destination, their offsets, and a count of elements.
        let copy = read(Blit::Copy, &[BUFFER, BUFFER + 4096, 64, 0, 100]);
        assert_eq!(copy.addresses, Some([BUFFER, BUFFER + 4096]));
        assert_eq!(copy.bytes, None);
        // A pointer for each size of element, of which one is set.
        for words in [[BUFFER, 0, 0, 0], [0, 0, BUFFER, 0], [0, 0, 0, BUFFER]] {
            assert_eq!(read(Blit::Fill, &words).bytes, None);
        }
    }
}
