//! What a `Forwarder` does with HSA's callbacks and odd buffers. The example covers HIP.

use rocfetto::Timestamp;
use rocfetto::rocm::{Forwarder, Options};
use roctracer_sys::client::{
    ACTIVITY_API_PHASE_ENTER as ENTER, ACTIVITY_API_PHASE_EXIT as EXIT, HSA_OP_ID_BARRIER,
    HSA_OP_ID_COPY, HsaReturnValue, hsa_api_data_head_t, roctracer_record_t,
};
use roctracer_sys::{
    ACTIVITY_DOMAIN_EXT_API, ACTIVITY_DOMAIN_HSA_API, ACTIVITY_DOMAIN_HSA_OPS,
    ACTIVITY_DOMAIN_ROCTX,
};

use crate::Log;

fn phase(forwarder: &Forwarder, op: u32, correlation_id: u64, phase: u32) {
    let retval = HsaReturnValue { status: 0 };
    let data = hsa_api_data_head_t {
        correlation_id,
        phase,
        retval,
    };
    // SAFETY: the data is that of an HSA call.
    unsafe { forwarder.api_callback(ACTIVITY_DOMAIN_HSA_API, op, (&raw const data).cast()) };
}

fn record(domain: u32, op: u32, correlation_id: u64, begin_ns: u64) -> roctracer_record_t {
    // SAFETY: zeros are a record, and are what roctracer starts from.
    let zeros = unsafe { std::mem::zeroed() };
    roctracer_record_t {
        domain,
        op,
        correlation_id,
        begin_ns,
        end_ns: begin_ns + 500,
        ..zeros
    }
}

fn deliver(forwarder: &Forwarder, records: &[roctracer_record_t]) {
    let range = records.as_ptr_range();
    // SAFETY: the records live for the call.
    unsafe { forwarder.activity_buffer(range.start.cast(), range.end.cast()) };
}

#[test]
fn hsa_calls_nest_and_their_copies_get_arrows() {
    let (tracer, log) = Log::tracer();
    let forwarder = Forwarder::new(&tracer, &Options::new()).unwrap();
    for (op, id, step) in [(7, 1, ENTER), (9, 2, ENTER), (9, 2, EXIT), (7, 1, EXIT)] {
        phase(&forwarder, op, id, step);
    }
    let start = Timestamp::now().as_nanos() + 1_000_000;
    let records = [
        record(ACTIVITY_DOMAIN_EXT_API, 1, 2, 0),
        record(ACTIVITY_DOMAIN_HSA_API, 9, 2, start),
        record(ACTIVITY_DOMAIN_HSA_OPS, HSA_OP_ID_COPY, 2, start),
        record(ACTIVITY_DOMAIN_HSA_OPS, HSA_OP_ID_BARRIER, 2, start),
    ];
    deliver(&forwarder, &records);
    tracer.finish().unwrap();

    // libroctracer64, which alone knows the names, is not in this process.
    let [outer, inner, copy] = &log.slices()[..] else {
        panic!("{:?}", log.names())
    };
    assert_eq!(log.names(), ["HSA function 7", "HSA function 9", "Copy"]);
    assert!(inner.end <= outer.end && inner.category == "hsa_api" && inner.args == "corr_id=2");
    assert_eq!(
        (copy.start, copy.end, copy.has_arrow),
        (start, start + 500, true)
    );
}

#[test]
fn phases_without_their_partners_and_empty_input_do_no_harm() {
    let (tracer, log) = Log::tracer();
    let forwarder = Forwarder::new(&tracer, &Options::new()).unwrap();
    phase(&forwarder, 1, 1000, EXIT);
    (1..=40).for_each(|id| phase(&forwarder, 2, id, ENTER));
    phase(&forwarder, 3, 41, ENTER);
    phase(&forwarder, 3, 41, EXIT);
    phase(&forwarder, u32::MAX, 42, ENTER);
    deliver(&forwarder, &[]);
    // SAFETY: neither call has anything to read.
    unsafe {
        forwarder.api_callback(ACTIVITY_DOMAIN_ROCTX, 0, std::ptr::null());
        forwarder.activity_buffer(std::ptr::null(), std::ptr::null());
    }
    forwarder.wait_for_records();
    let report = tracer.finish().unwrap();
    assert_eq!((report.host_slices, report.unfinished), (41, 40));
    assert_eq!(log.one("HSA function 3").args, "corr_id=41");
}
