"""Prints HolisticTraceAnalysis's time split of each trace: the figures that the tests expect.

pip install HolisticTraceAnalysis==0.5.0 pandas==2.3.3
HTA_DISABLE_NS_ROUNDING=1 python tests/analysis/hta_split.py TRACE...
"""

import sys
from pathlib import Path

from hta.analyzers.breakdown_analysis import BreakdownAnalysis
from hta.common.trace import Trace

COLUMNS = ["kernel_time(us)", "compute_time(us)", "non_compute_time(us)", "idle_time(us)"]


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        trace = Trace(trace_files={0: path.name}, trace_dir=str(path.parent.resolve()))
        # Unlike load_traces, this keeps the work that no profiler step in the trace launched.
        trace.parse_traces()
        trace._align_all_ranks()
        # HTA takes whatever names a stream for GPU work, and Triton's host operators name one.
        events = trace.get_trace(0)
        events.loc[events["cat"] == trace.symbol_table.get_sym_id_map()["cpu_op"], "stream"] = -1
        split = BreakdownAnalysis.get_temporal_breakdown(trace, visualize=False).iloc[0]
        print(path.name, [round(float(split[column]), 1) for column in COLUMNS])


if __name__ == "__main__":
    main()
