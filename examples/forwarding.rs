//! A tracer that has HIP's callback slot for its own ends, and forwards to rocfetto.
//!
//!     hipcc --genco examples/hip/scale.hip -o scale.hsaco
//!     cargo run --example forwarding scale.hsaco
//!
//! If yours is built on libroctracer64, you need only `on_call` and `on_buffer`. This one takes the
//! slot itself, so the module `slot` does what that library would.

#[path = "support/hip.rs"]
mod hip;

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hip::{DEFAULT_STREAM, Hip, Result};
use rocfetto::rocm::{Forwarder, Options};

static FORWARDER: OnceLock<Forwarder> = OnceLock::new();
/// What this tracer itself wants to know.
static PHASES_SEEN: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// The arguments are those of roctracer's API callback.
unsafe fn on_call(domain: u32, op: u32, data: *const c_void) {
    PHASES_SEEN.fetch_add(1, Relaxed);
    if let Some(forwarder) = FORWARDER.get() {
        // SAFETY: they are passed on as they came.
        unsafe { forwarder.api_callback(domain, op, data) };
    }
}

/// # Safety
/// The arguments are those of roctracer's buffer callback.
unsafe fn on_buffer(begin: *const c_char, end: *const c_char) {
    if let Some(forwarder) = FORWARDER.get() {
        // SAFETY: they are passed on as they came.
        unsafe { forwarder.activity_buffer(begin, end) };
    }
}

fn main() -> Result<()> {
    let code_object = std::env::args().nth(1);
    let code_object = code_object.ok_or("usage: forwarding CODE_OBJECT")?;
    let hip = Hip::open()?;

    let tracer = rocfetto::Tracer::to_file("forwarding.perfetto-trace")?;
    let forwarder = Forwarder::new(&tracer, &Options::new())?;
    let forwarder = FORWARDER.get_or_init(|| forwarder);
    slot::take(&hip)?;

    let kernel = hip.load_kernel(&code_object)?;
    let values = hip.allocate(100)?;
    for blocks in 1..=100 {
        hip.launch(kernel, blocks, values, DEFAULT_STREAM)?;
    }
    hip.synchronize()?;
    let calls = PHASES_SEEN.load(Relaxed) / 2;

    forwarder.wait_for_records();
    slot::flush_activity();
    println!("the other tracer saw {calls} calls");
    println!("forwarding.perfetto-trace: {}", tracer.finish()?);
    Ok(())
}

/// Gives calls their ids and phases, and gathers device work in a buffer.
mod slot {
    use std::ffi::{CStr, CString, c_void};
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::{Mutex, OnceLock};

    use roctracer_sys::client::{
        ACTIVITY_API_PHASE_ENTER, ACTIVITY_API_PHASE_EXIT, hip_api_data_head_t,
    };
    use roctracer_sys::hip::{ApiLayout, OP_DISPATCH, PhaseCallback, RECORD_PROMISED};
    use roctracer_sys::{
        ACTIVITY_DOMAIN_HIP_API, ACTIVITY_DOMAIN_HIP_OPS, RegisterTracerCallback_fn,
        TRACER_DISABLED, TRACER_ENABLED, activity_record_t,
    };

    use super::{Hip, Result};

    const BUFFER_RECORDS: usize = 64;

    static LAYOUT: OnceLock<ApiLayout> = OnceLock::new();
    static IDS: AtomicU64 = AtomicU64::new(1);
    static BUFFER: Mutex<Buffer> = Mutex::new(Buffer(Vec::new(), Vec::new()));

    /// Records, and the kernel names that they point to.
    struct Buffer(Vec<activity_record_t>, Vec<CString>);

    // SAFETY: the records point only into the buffer's own names.
    unsafe impl Send for Buffer {}

    pub fn take(hip: &Hip) -> Result<()> {
        // SAFETY: the function is not called.
        let is_recent = unsafe { hip.function::<fn()>(c"hipGetDevicePropertiesR0600") }.is_ok();
        LAYOUT.get_or_init(|| {
            if is_recent {
                ApiLayout::HIP_6
            } else {
                ApiLayout::HIP_5
            }
        });
        // SAFETY: that is the function's type, and the callback follows the protocol.
        unsafe {
            hip.function::<RegisterTracerCallback_fn>(c"hipRegisterTracerCallback")?(Some(callback))
        };
        Ok(())
    }

    pub fn flush_activity() {
        let Buffer(records, names) = &mut *BUFFER.lock().unwrap();
        let range = records.as_ptr_range();
        // SAFETY: the records and their names live until they are cleared.
        unsafe { super::on_buffer(range.start.cast(), range.end.cast()) };
        records.clear();
        names.clear();
    }

    unsafe extern "C" fn callback(domain: u32, _: u32, data: *mut c_void) -> i32 {
        match (domain, LAYOUT.get()) {
            // SAFETY: the data of a call has this layout.
            (ACTIVITY_DOMAIN_HIP_API, Some(layout)) => unsafe {
                let field = |offset| data.byte_add(offset).cast::<PhaseCallback>();
                data.cast::<u64>().write(IDS.fetch_add(1, Relaxed));
                field(layout.phase_enter).write(phase::<ACTIVITY_API_PHASE_ENTER>);
                field(layout.phase_exit).write(phase::<ACTIVITY_API_PHASE_EXIT>);
            },
            (ACTIVITY_DOMAIN_HIP_OPS, _) if data.addr() <= RECORD_PROMISED => {}
            // SAFETY: any other data of this domain is a record, lent for the call.
            (ACTIVITY_DOMAIN_HIP_OPS, _) => unsafe { keep(*data.cast()) },
            _ => return TRACER_DISABLED,
        }
        TRACER_ENABLED
    }

    unsafe extern "C" fn phase<const PHASE: u32>(op: u32, data: *mut c_void) {
        // SAFETY: the data of a call starts with its head.
        unsafe {
            (*data.cast::<hip_api_data_head_t>()).phase = PHASE;
            super::on_call(ACTIVITY_DOMAIN_HIP_API, op, data);
        }
    }

    /// # Safety
    /// A kernel's name must still be alive.
    unsafe fn keep(mut record: activity_record_t) {
        let mut buffer = BUFFER.lock().unwrap();
        // SAFETY: a dispatch has a name, which is null or a C string.
        unsafe {
            if record.op == OP_DISPATCH && !record.detail.kernel_name.is_null() {
                let name = CStr::from_ptr(record.detail.kernel_name).to_owned();
                record.detail.kernel_name = name.as_ptr();
                buffer.1.push(name);
            }
        }
        buffer.0.push(record);
        if buffer.0.len() >= BUFFER_RECORDS {
            drop(buffer);
            flush_activity();
        }
    }
}
