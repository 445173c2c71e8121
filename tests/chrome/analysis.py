"""Prints what HolisticTraceAnalysis makes of the traces in a folder, as JSON."""

import json
import sys

from hta.trace_analysis import TraceAnalysis

analysis = TraceAnalysis(trace_dir=sys.argv[1])
(rank,) = analysis.t.traces
times = analysis.get_temporal_breakdown(visualize=False)
events = analysis.t.get_trace(rank)
work = events[events["stream"] != -1]
launches = events.loc[work["index_correlation"]]
result = {
    "rank": rank,
    "compute": float(times["compute_time(us)"].iloc[0]),
    "other": float(times["non_compute_time(us)"].iloc[0]),
    "idle": float(times["idle_time(us)"].iloc[0]),
    "delays": sorted(float(delay) for delay in work["ts"].values - launches["ts"].values),
}
print(json.dumps(result))
