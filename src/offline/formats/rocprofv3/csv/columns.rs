//! What a CSV file holds, by its header. The columns differ between releases.

use std::io;

use super::table::Header;
use crate::offline::formats::rocprofv3::record::{Domain, Field};
use crate::offline::formats::{limits, unsupported};

/// A file that has one of these near its start is some ROCm tool's CSV.
pub(super) const TELLTALE_COLUMNS: [&str; 8] = [
    "start_timestamp",
    "logical_node_id",
    "totaldurationns",
    "counter_name",
    "kernelname",
    "kernel_name",
    "sample_timestamp",
    "beginns",
];

pub(super) const FIELDS: [(&str, Field); 25] = [
    ("Start_Timestamp", Field::Start),
    ("End_Timestamp", Field::End),
    ("Process_Id", Field::Process),
    ("Thread_Id", Field::Thread),
    ("Correlation_Id", Field::Correlation),
    ("Stream_Id", Field::Stream),
    ("Queue_Id", Field::Queue),
    ("Agent_Id", Field::Agent),
    ("Source_Agent_Id", Field::Source),
    ("Destination_Agent_Id", Field::Destination),
    ("Allocation_Size", Field::Bytes),
    ("Address", Field::Address),
    ("Grid_Size_X", Field::GridX),
    ("Grid_Size_Y", Field::GridY),
    ("Grid_Size_Z", Field::GridZ),
    ("Workgroup_Size_X", Field::WorkgroupX),
    ("Workgroup_Size_Y", Field::WorkgroupY),
    ("Workgroup_Size_Z", Field::WorkgroupZ),
    ("LDS_Block_Size", Field::LdsBytes),
    ("Group_Segment_Size", Field::LdsBytes),
    ("Scratch_Size", Field::ScratchBytes),
    ("Private_Segment_Size", Field::ScratchBytes),
    ("VGPR_Count", Field::Vgprs),
    ("Accum_VGPR_Count", Field::AccumVgprs),
    ("SGPR_Count", Field::Sgprs),
];

pub(super) enum Content {
    Agents,
    Records {
        /// `None` for calls, each of which has its own.
        domain: Option<Domain>,
        name_column: usize,
    },
}

impl Content {
    pub(super) fn of(header: &Header) -> io::Result<Self> {
        const TRACE: &str = "record with `--kernel-trace`, and give the kernel_trace.csv";
        let has = |name| header.has(name);
        let refusal = |what, way_out| Err(unsupported::refusal(what, way_out));
        if has("TotalDurationNs") {
            let way_out = "give the run's kernel_trace.csv, or for rocprof v1 its .json file";
            return refusal("a table of statistics from rocprofv3 or rocprof", way_out);
        } else if has("Counter_Name") {
            return refusal("rocprofv3's table of hardware counters", TRACE);
        } else if has("Sample_Timestamp") {
            return refusal("rocprofv3's table of PC samples", TRACE);
        } else if has("KernelName") || has("BeginNs") {
            let way_out = "record with `--hip-trace`, and give the .json file";
            return refusal("rocprof v1's CSV", way_out);
        } else if has("GPU_ID") && has("Kernel_Name") {
            return refusal("rocprofv2's CSV", "record with rocprofv3 or `rocfetto run`");
        } else if has("Logical_Node_Id") && has("Agent_Type") {
            return Ok(Self::Agents);
        }
        let (domain, name, needed) = if has("Kernel_Name") {
            (Some(Domain::Kernel), "Kernel_Name", "Agent_Id")
        } else if has("Direction") {
            (Some(Domain::Copy), "Direction", "Destination_Agent_Id")
        } else if has("Address") {
            (Some(Domain::Allocation), "Operation", "Allocation_Size")
        } else if has("Alloc_Flags") {
            (Some(Domain::Scratch), "Operation", "Queue_Id")
        } else if has("Function") {
            (None, "Function", "Domain")
        } else {
            return Err(limits::refusal(
                "line 1 is not a header of rocprofv3's CSV, with commas between its columns; give \
                 the file as rocprofv3 wrote it",
            ));
        };
        let column = |name: &str| {
            let lack = || limits::refusal(format!("the CSV has no column {name}"));
            header.column(name).ok_or_else(lack)
        };
        for name in [needed, "Start_Timestamp", "End_Timestamp"] {
            column(name)?;
        }
        Ok(Self::Records {
            domain,
            name_column: column(name)?,
        })
    }
}
