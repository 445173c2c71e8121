"""Prints what HolisticTraceAnalysis makes of the traces in a folder, as JSON."""

import importlib
import json
import sys

# It has no type annotations to check against.
hta = importlib.import_module("hta.trace_analysis")
analysis = hta.TraceAnalysis(trace_dir=sys.argv[1])
(rank,) = analysis.t.traces
times = analysis.get_temporal_breakdown(visualize=False)
launches = analysis.get_cuda_kernel_launch_stats([rank], visualize=False)[rank]
result = {
    "rank": rank,
    "compute": float(times["compute_time(us)"].iloc[0]),
    "other": float(times["non_compute_time(us)"].iloc[0]),
    "idle": float(times["idle_time(us)"].iloc[0]),
    "delays": sorted(float(delay) for delay in launches["launch_delay"]),
}
print(json.dumps(result))
