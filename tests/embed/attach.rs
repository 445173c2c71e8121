//! `rocm::attach`. Each test runs its first part in a process of its own, on a real runtime.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rocfetto::Tracer;
use rocfetto::rocm::{AttachError, Options, attach};
use testbed::{Perfetto, Rocm, Run};

use crate::hip::{DEFAULT_STREAM, Handle, Hip};
use crate::{Log, TRACE, as_child, assert_true_kernels, code_object, is_child};

const KERNEL: &str = "twice(float*)";

struct Gpu {
    hip: Hip,
    kernel: Handle,
    values: Handle,
}

impl Gpu {
    fn on(device: i32) -> Self {
        let hip = Hip::open().unwrap();
        hip.set_device(device).unwrap();
        let kernel = hip.load_kernel(&code_object()).unwrap();
        let values = hip.allocate(100).unwrap();
        Self {
            hip,
            kernel,
            values,
        }
    }

    fn launch(&self, blocks: u32, stream: Handle) {
        (self.hip)
            .launch(self.kernel, blocks, self.values, stream)
            .unwrap();
    }
}

fn attached(options: &Options) -> (Tracer, Log) {
    let (tracer, log) = Log::tracer();
    attach(&tracer, options).unwrap();
    (tracer, log)
}

fn on_each(versions: &[Rocm]) {
    for &rocm in versions {
        as_child(&Run::new(), rocm).succeeds();
    }
}

#[test]
fn a_refusal_says_why() {
    if !is_child() {
        return on_each(&[Rocm::V6_4]);
    }
    let ((first, _), (second, _)) = (Log::tracer(), Log::tracer());
    let attach = |tracer| attach(tracer, &Options::new());
    assert_eq!(attach(&first), Err(AttachError::HipNotLoaded));
    Hip::open().unwrap();
    assert_eq!(attach(&first), Ok(()));
    assert_eq!(attach(&first), Err(AttachError::AlreadyAttached));
    assert_eq!(attach(&second), Err(AttachError::AlreadyAttached));
    first.finish().unwrap();
    assert_eq!(attach(&first), Err(AttachError::Finished));
    assert_eq!(attach(&second), Ok(()));
}

#[test]
fn a_library_that_is_no_known_hip_is_declined() {
    if !is_child() {
        let run = Run::new();
        let other = Rocm::V6_4.libraries().join("libroctx64.so.4");
        std::fs::copy(other, run.path("libamdhip64.so.8")).unwrap();
        as_child(&run, Rocm::V6_4).succeeds();
        return;
    }
    // SAFETY: the path is a C string.
    assert!(!unsafe { libc::dlopen(c"./libamdhip64.so.8".as_ptr(), libc::RTLD_NOW) }.is_null());
    let error = attach(&Log::tracer().0, &Options::new()).unwrap_err();
    assert!(matches!(error, AttachError::UnknownHip { .. }));
    assert!(
        error
            .to_string()
            .contains("libamdhip64.so.8: this rocfetto knows HIP")
    );
}

#[test]
fn a_late_tracer_finds_the_gpu_that_the_thread_has_chosen() {
    if is_child() {
        let gpu = Gpu::on(1);
        let stream = gpu.hip.create_stream().unwrap();
        gpu.launch(1, stream);
        gpu.hip.synchronize().unwrap();
        let tracer = Tracer::builder()
            .file(TRACE)
            .spool_dir("spools")
            .build()
            .unwrap();
        attach(&tracer, &Options::new()).unwrap();
        (2..20).for_each(|blocks| gpu.launch(blocks, stream));
        (20..40).for_each(|blocks| gpu.launch(blocks, DEFAULT_STREAM));
        gpu.hip.synchronize().unwrap();
        // The last drop finishes the trace as `finish` would.
        return;
    }
    for rocm in Rocm::ALL {
        let run = Run::new();
        as_child(&run, rocm).env("VGPU_COUNT", "2").succeeds();
        let trace = Perfetto::load(run.path(TRACE));
        assert_true_kernels(&trace, run.truth().program_kernels().skip(1));
        let on_the_second = "slice WHERE extract_arg(arg_set_id, 'debug.device') = 1 AND name = ";
        assert_eq!(trace.count(&format!("{on_the_second} '{KERNEL}'")), 38);
    }
}

#[test]
fn each_of_many_tracers_gets_all_that_was_waited_for_and_is_freed() {
    if !is_child() {
        return on_each(&Rocm::ALL);
    }
    let gpu = Gpu::on(0);
    let stream = gpu.hip.create_stream().unwrap();
    let mut sizes = Vec::new();
    for round in 0..24 {
        let (tracer, log) = attached(&Options::new());
        let own = gpu.hip.create_stream().unwrap();
        let stream = [DEFAULT_STREAM, DEFAULT_STREAM, stream, own][round % 4];
        (1..=5).for_each(|blocks| gpu.launch(blocks, stream));
        match round % 4 {
            1 => gpu.hip.read(gpu.values).map(drop),
            2 => gpu.hip.wait_by_event(stream),
            _ => gpu.hip.synchronize(),
        }
        .unwrap();
        gpu.hip.destroy_stream(own).unwrap();
        if round % 8 < 4 {
            tracer.flush().unwrap();
            assert_eq!(log.all(KERNEL).len(), 5, "flush {round}");
        }
        let report = tracer.finish().unwrap();
        assert_eq!(log.all(KERNEL).len(), 5, "round {round}: {report}");
        assert_eq!((report.unlinked, report.missing.len()), (0, 0), "{round}");
        drop(tracer);
        sizes.push(heap_in_use());
    }
    // A session that stayed would take over 200 KiB, and keep its spool of 18 MiB.
    assert!(sizes[23] < sizes[7] + (1 << 20), "{sizes:?}");
}

fn heap_in_use() -> usize {
    // SAFETY: the call takes no arguments.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

#[test]
fn work_that_outlasts_its_trace_is_missing_there_and_absent_from_the_next() {
    if !is_child() {
        let run = Run::new();
        as_child(&run, Rocm::V7_2)
            .env("VGPU_KERNEL_NS", "0")
            .env("VGPU_NS_PER_ITEM", "400000")
            .succeeds();
        return;
    }
    let gpu = Gpu::on(0);
    let (first, first_log) = attached(&Options::new());
    gpu.launch(100, DEFAULT_STREAM);
    let report = first.finish().unwrap();
    // It runs for 2.5 s. Only on a very busy machine has it ended by now.
    assert_eq!(report.missing.len() + first_log.all(KERNEL).len(), 1);

    // This launch has the same correlation id.
    let (second, log) = attached(&Options::new());
    gpu.launch(1, DEFAULT_STREAM);
    gpu.hip.synchronize().unwrap();
    second.finish().unwrap();
    let kernel = log.one(KERNEL);
    assert!(kernel.has_arrow && kernel.end - kernel.start < 1_000_000_000);
}

#[test]
fn work_launched_during_a_pause_stays_out() {
    if !is_child() {
        return on_each(&[Rocm::V7_2]);
    }
    let gpu = Gpu::on(0);
    for disabled in ["nothing", "hip_api"] {
        let (tracer, log) = Log::tracer_from(Tracer::builder().disable(disabled));
        attach(&tracer, &Options::new()).unwrap();
        gpu.launch(1, DEFAULT_STREAM);
        tracer.pause();
        (0..10).for_each(|_| gpu.launch(1, DEFAULT_STREAM));
        tracer.resume();
        gpu.launch(1, DEFAULT_STREAM);
        gpu.hip.read(gpu.values).unwrap();
        tracer.finish().unwrap();
        assert_eq!(log.all(KERNEL).len(), 2, "without {disabled}");
    }
}

#[test]
fn threads_keep_calling_while_tracers_come_and_go() {
    if !is_child() {
        return on_each(&[Rocm::V7_2, Rocm::V6_4]);
    }
    // Without this, the first tracer might find no HIP.
    Gpu::on(0);
    let stop = AtomicBool::new(false);
    let work = || {
        let gpu = Gpu::on(0);
        let stream = gpu.hip.create_stream().unwrap();
        while !stop.load(Relaxed) {
            gpu.launch(1, stream);
            gpu.hip.wait_by_event(stream).unwrap();
        }
        gpu.hip.synchronize().unwrap();
    };
    let reports: Vec<_> = thread::scope(|scope| {
        let workers = [scope.spawn(work), scope.spawn(work)];
        let trace = |_| {
            let (tracer, log) = attached(&Options::new());
            let has_kernel = || log.all(KERNEL).iter().any(|kernel| kernel.has_arrow);
            while !has_kernel() && !workers.iter().any(|worker| worker.is_finished()) {
                tracer.flush()?;
            }
            tracer.finish()
        };
        let reports = (0..8).map(trace).collect();
        stop.store(true, Relaxed);
        reports
    });
    for report in reports.into_iter().map(Result::unwrap) {
        // An arrow from another trace's launch would look like a wrong clock.
        assert_eq!((report.lost, report.clamped), (0, 0), "{report}");
        assert!(report.unfinished <= 2, "{report}");
    }
}

#[test]
fn options_categories_and_external_ids_apply_to_hip() {
    if !is_child() {
        let run = Run::new();
        as_child(&run, Rocm::V6_4)
            .env("VGPU_KERNEL_NS", "100000000")
            .succeeds();
        return;
    }
    let gpu = Gpu::on(0);
    let stream = gpu.hip.create_stream().unwrap();
    let names = |(tracer, log): (Tracer, Log)| {
        // The default stream waits for the other one, through a barrier.
        gpu.launch(1, stream);
        gpu.launch(1, DEFAULT_STREAM);
        gpu.hip.wait_by_event(DEFAULT_STREAM).unwrap();
        tracer.finish().unwrap();
        let mut names = log.names();
        names.sort();
        names.dedup();
        names.join(" ")
    };
    let launches = Options::new().include_api("*Launch*");
    let launch = "hipModuleLaunchKernel";
    assert_eq!(names(attached(&launches)), format!("{launch} {KERNEL}"));
    let short = launches.clone().truncate_kernels(true).barriers(true);
    assert_eq!(names(attached(&short)), format!("Barrier {launch} twice"));
    let raw = Options::new()
        .exclude_api("hipEvent*")
        .mangled_kernels(true);
    assert_eq!(names(attached(&raw)), format!("_Z5twicePf {launch}"));
    let (tracer, log) = Log::tracer_from(Tracer::builder().disable("hip_api"));
    attach(&tracer, &Options::new()).unwrap();
    assert_eq!(names((tracer, log)), KERNEL);

    let (tracer, log) = attached(&launches);
    let _request = tracer.external_id(77);
    names((tracer.clone(), log.clone()));
    for name in [launch, KERNEL] {
        assert!(log.all(name)[0].args.contains("external_id=77"));
    }
}

/// After a wait for an event, HIP keeps a stream's records until someone synchronises it.
#[test]
fn the_last_work_of_every_stream_is_waited_for() {
    const STREAMS: usize = 100;
    if !is_child() {
        return on_each(&Rocm::RECENT);
    }
    let gpu = Gpu::on(0);
    let streams = [(); STREAMS].map(|()| gpu.hip.create_stream().unwrap());
    let (tracer, log) = attached(&Options::new());
    for stream in streams {
        gpu.launch(1, stream);
        gpu.hip.wait_by_event(stream).unwrap();
    }
    assert_eq!(tracer.finish().unwrap().missing, []);
    assert_eq!(log.all(KERNEL).len(), STREAMS);
}

#[test]
fn a_sink_gets_stacks_that_begin_with_the_embedders_own_call() {
    if !is_child() {
        return on_each(&[Rocm::V7_2]);
    }
    let gpu = Gpu::on(0);
    let (tracer, log) = attached(&Options::new().call_stacks(true));
    gpu.launch(1, DEFAULT_STREAM);
    gpu.hip.synchronize().unwrap();
    tracer.finish().unwrap();
    for slice in [log.one("hipModuleLaunchKernel"), log.one(KERNEL)] {
        let (_, stack) = slice.args.split_once("stack=").unwrap();
        let callers: Vec<_> = stack.lines().take(2).collect();
        assert!(
            callers[0].contains("Hip::launch at ") && callers[1].contains("Gpu::launch at "),
            "{stack}"
        );
    }
}
