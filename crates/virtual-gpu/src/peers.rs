//! RCCL's kernels wait for their peers. The nth of them on each GPU belong together, in whichever
//! process they are, and they meet in the file `VGPU_COLLECTIVES`.

use crate::address::Address;
use crate::settings::SETTINGS;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

/// For each GPU: how many it has begun, and when the last two began. No GPU gets further ahead.
const GPU_BYTES: u64 = 24;

static MEETING: LazyLock<Option<Address>> = LazyLock::new(|| {
    let path = SETTINGS.collectives.as_ref()?;
    let bytes = GPU_BYTES * u64::from(SETTINGS.gpus);
    let file = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(path);
    let file = (file.and_then(|file| file.set_len(bytes).map(|()| file))).unwrap_or_else(|error| {
        crate::fail(format_args!("VGPU_COLLECTIVES={}: {error}", path.display()))
    });
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: it makes a new mapping, of a file that is long enough.
    let start = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            bytes as usize,
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        )
    };
    Some(Address(start as u64))
});

/// One GPU's part in a collective.
#[derive(Clone, Copy)]
pub(crate) struct Collective {
    meeting: Address,
    number: u64,
}

impl Collective {
    /// `None` for a kernel that waits for nobody.
    pub fn begin(gpu: u32, symbol: &str, start: u64) -> Option<Self> {
        let meeting = MEETING.filter(|_| symbol.contains("ncclDevKernel"))?;
        let own = meeting.at(u64::from(gpu) * GPU_BYTES);
        let collective = Self {
            meeting,
            number: own.load_u64(),
        };
        collective.start_on(own).store_u64(start);
        own.store_u64(collective.number + 1);
        Some(collective)
    }

    fn start_on(self, gpu: Address) -> Address {
        gpu.at(8 + self.number % 2 * 8)
    }

    /// When the last GPU began its part, once all have.
    pub fn last_start(self) -> Option<u64> {
        let mut gpus = (0..SETTINGS.gpus.into()).map(|gpu: u64| self.meeting.at(gpu * GPU_BYTES));
        gpus.try_fold(0, |last: u64, gpu| {
            (gpu.load_u64() > self.number).then(|| last.max(self.start_on(gpu).load_u64()))
        })
    }
}
