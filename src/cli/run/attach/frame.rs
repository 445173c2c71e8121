//! The frame that the kernel leaves on a stack for a signal handler, made by hand.
//!
//! A borrowed thread returns from our function into `rt_sigreturn`, which restores every register
//! from this frame. So it finds its way back alone, whatever has become of this command.

use libc::user_regs_struct;

/// `mov $15, %rax; syscall`, to which the C library's signal handlers return.
pub(super) const SIGRETURN_CODE: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
/// A function may keep data this far below its stack pointer.
const RED_ZONE_BYTES: u64 = 128;
/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const CONTEXT_FLAGS: u64 = 7;
/// The kernel refuses these flags in silence, which leaves the thread's signal stack as it is.
const KEEP_SIGNAL_STACK: u64 = 0xffff;
const SIGNAL_INFO_WORDS: usize = 16;

/// Places in an XSAVE area, and the marks by which the kernel knows a whole one.
const DESCRIPTION_AT: usize = 464;
const FEATURES_AT: usize = 512;
const LEGACY_BYTES: usize = 576;
const LEGACY_FEATURES: u64 = 3;
const FIRST_MARK: u32 = 0x4650_5853;
const LAST_MARK: u32 = 0x4650_5845;

/// All that a thread has to get back.
pub(super) struct ThreadState {
    pub(super) registers: user_regs_struct,
    /// The floating-point and vector registers, as an XSAVE area.
    pub(super) vectors: Vec<u8>,
    pub(super) signal_mask: u64,
}

pub(super) struct Frame {
    /// Where the bytes go. It is also the stack pointer for the call.
    pub(super) address: u64,
    pub(super) bytes: Vec<u8>,
    pub(super) text_address: u64,
}

impl Frame {
    /// A frame below the thread's own, with `text` for the function to read.
    pub(super) fn new(thread: &ThreadState, sigreturn: u64, text: &[u8]) -> Option<Self> {
        let vectors = as_in_a_frame(&thread.vectors)?;
        let below = |address: u64, bytes: usize| address.checked_sub(bytes as u64);
        let text_address = below(
            thread.registers.rsp.checked_sub(RED_ZONE_BYTES)?,
            text.len(),
        )?;
        let vectors_address = below(text_address, vectors.len())? & !63;
        let head = head(thread, sigreturn, vectors_address);
        // A function starts with its return address 8 bytes off a multiple of 16.
        let address = below(below(vectors_address, 8 * head.len())? & !15, 8)?;

        let mut bytes = bytemuck::cast_slice(&head).to_vec();
        for (start, part) in [(vectors_address, &vectors[..]), (text_address, text)] {
            bytes.resize((start - address) as usize, 0);
            bytes.extend(part);
        }
        Some(Self {
            address,
            bytes,
            text_address,
        })
    }
}

/// The kernel's `struct rt_sigframe`.
fn head(thread: &ThreadState, sigreturn: u64, vectors_address: u64) -> Vec<u64> {
    let r = &thread.registers;
    let (link, signal_stack) = (0, [0, KEEP_SIGNAL_STACK, 0]);
    let (fault, reserved) = ([0; 4], [0; 8]);
    [
        &[sigreturn, CONTEXT_FLAGS, link][..],
        &signal_stack,
        &[r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15],
        &[r.rdi, r.rsi, r.rbp, r.rbx, r.rdx, r.rax, r.rcx, r.rsp],
        &[r.rip, r.eflags, r.cs | r.ss << 48],
        &fault,
        &[vectors_address],
        &reserved,
        &[thread.signal_mask],
        &[0; SIGNAL_INFO_WORDS],
    ]
    .concat()
}

/// ptrace gives room for all that the processor has. The kernel takes back no more than the thread
/// may use, so the area is cut after the last feature that is in use.
fn as_in_a_frame(vectors: &[u8]) -> Option<Vec<u8>> {
    let features = u64::from_le_bytes(*vectors.get(FEATURES_AT..)?.first_chunk()?);
    let ends = (2..u64::BITS)
        .filter(|feature| features >> feature & 1 != 0)
        .map(|feature| {
            let place = cpuid(0xd, feature);
            (place.ebx + place.eax) as usize
        });
    let size = ends.fold(LEGACY_BYTES, usize::max);
    let description = [
        &FIRST_MARK.to_le_bytes()[..],
        &(size as u32 + 4).to_le_bytes(),
        &(features | LEGACY_FEATURES).to_le_bytes(),
        &(size as u32).to_le_bytes(),
    ]
    .concat();
    let mut area = vectors.get(..size)?.to_vec();
    area[DESCRIPTION_AT..][..description.len()].copy_from_slice(&description);
    area.extend(LAST_MARK.to_le_bytes());
    Some(area)
}

#[allow(unused_unsafe, reason = "older compilers ask for it")]
fn cpuid(leaf: u32, subleaf: u32) -> std::arch::x86_64::CpuidResult {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::__cpuid_count(leaf, subleaf) }
}
