//! Which kernels move data between GPUs.

use super::kernel_name;
use crate::tracer::glob_matches;

/// The start of a kernel's function, or of one of its namespaces.
const STARTS: [&str; 8] = [
    // RCCL and NCCL
    "nccl",
    "rccl",
    "msccl",
    // vLLM and aiter
    "crossdevicereduce",
    "quickreduce",
    // DeepEP, and what it runs on
    "deepep",
    "rocshmem",
    "nvshmem",
];

/// Anywhere in them, as in aiter's `allreduce_fusion_kernel_1stage`.
const COLLECTIVES: [&str; 4] = ["allreduce", "allgather", "reducescatter", "alltoall"];

/// These compute, whatever else their names hold. Inductor names a kernel after the operators
/// around it, and DeepEP only counts tokens in its layout.
const COMPUTE_STARTS: [&str; 2] = ["triton", "deepep::layout"];

/// The built-in table, and the user's own patterns.
#[derive(Clone, Default)]
pub(crate) struct Communication {
    pub(crate) patterns: Vec<String>,
}

impl Communication {
    pub(super) fn includes(&self, kernel: &str) -> bool {
        let function = kernel_name::function(kernel);
        let is_users = |pattern: &String| {
            let pattern = format!("*{pattern}*");
            glob_matches(&pattern, kernel) || glob_matches(&pattern, &function)
        };
        if self.patterns.iter().any(is_users) {
            return true;
        }
        // Libraries spell the same words as `AllReduce` and `all_reduce`.
        let function = function.to_lowercase().replace('_', "");
        let is_known = |part: &str| {
            STARTS.iter().any(|start| part.starts_with(start))
                || COLLECTIVES.iter().any(|word| part.contains(word))
        };
        !COMPUTE_STARTS.iter().any(|it| function.starts_with(it))
            && function.split("::").any(is_known)
    }
}

#[test]
fn the_function_decides_and_its_arguments_do_not() {
    let communication = [
        "ncclDevKernel_Generic_2(ncclDevKernelArgsStorage<4096ul>)",
        "_Z17rcclGenericKernelILi1ELb0EEvi",
        "mscclKernel_Sum_half_Simple_false",
        "void aiter::allreduce_fusion_kernel_1stage<float, 8>(float*)",
        "_ZN5aiter26cross_device_reduce_2stageIfLi8EEEvPT_.kd",
        "void quickreduce::allreduce_prototype_twoshot<float>(float*)",
        "void deep_ep::internode_ll::dispatch<true, 7168>(void*)",
        "void my::exchange_halo<3>(float*)",
    ];
    let compute = [
        "gemm(ncclComm*)",
        "_Z4gemmP8ncclComm",
        "void softmax<flash::Allreduce<4> >(float*)",
        "triton_red_fused_add_all_reduce_mean_0",
        "void deep_ep::layout::get_dispatch_layout<256>(long const*)",
        "void at::native::reduce_kernel<512, 1>(R)",
    ];
    let patterns = vec!["my::*halo".to_owned()];
    let table = Communication { patterns };
    for name in communication.iter().chain(&compute) {
        assert_eq!(table.includes(name), communication.contains(name), "{name}");
    }
}
