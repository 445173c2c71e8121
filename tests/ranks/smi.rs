//! AMD's libamd_smi, as the judge of what a `gpu_metrics` file says.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use testbed::Run;

use crate::metrics::Counters;
use crate::{ROCM, compile};

const DEVICE: &str = "devices/pci0000:00/0000:01:00.0";
const NODES: &str = "class/kfd/kfd/topology/nodes";
const GPU_PROPERTIES: &str = "cpu_cores_count 0,simd_count 416,simd_per_cu 4,array_count 8,\
    simd_arrays_per_engine 1,cu_per_simd_array 13,location_id 256,domain 0,drm_render_minor 128,\
    vendor_id 4098,device_id 29711,unique_id 2748,hive_id 0,gfx_target_version 90010,";
const CPU_PROPERTIES: &str =
    "cpu_cores_count 2,simd_count 0,location_id 0,domain 0,drm_render_minor 0,";

/// The least of sysfs in which it finds a GPU.
fn write_sysfs(run: &Run, table: &[u8]) {
    let place = |name: &str| {
        let path = run
            .path("sys")
            .join(name.replace("DEVICE", DEVICE).replace("NODES", NODES));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    for (name, lines) in [
        ("module/amdgpu/initstate", "live,"),
        ("DEVICE/vendor", "0x1002,"),
        ("DEVICE/device", "0x740f,"),
        ("DEVICE/unique_id", "abc,"),
        ("DEVICE/hwmon/hwmon0/name", "amdgpu,"),
        ("NODES/0/gpu_id", "0,"),
        ("NODES/0/properties", CPU_PROPERTIES),
        ("NODES/1/gpu_id", "4711,"),
        ("NODES/1/name", "aldebaran,"),
        ("NODES/1/properties", GPU_PROPERTIES),
    ] {
        fs::write(place(name), lines.replace(',', "\n")).unwrap();
    }
    fs::write(place("DEVICE/gpu_metrics"), table).unwrap();
    for (node, folder) in [0, 1]
        .into_iter()
        .flat_map(|node| ["io_links", "p2p_links", "mem_banks"].map(|it| (node, it)))
    {
        fs::create_dir(place(&format!("NODES/{node}/{folder}"))).unwrap();
    }
    for (link, target) in [
        ("class/drm/card0", "/drm/card0"),
        ("class/drm/renderD128", "/drm/renderD128"),
        ("class/hwmon/hwmon0", "/hwmon/hwmon0"),
        ("DEVICE/drm/card0/device", ""),
        ("DEVICE/drm/renderD128/device", ""),
        ("bus/pci/devices/0000:01:00.0", ""),
    ] {
        symlink(format!("/sys/{DEVICE}{target}"), place(link)).unwrap();
    }
}

/// What it reads from a table, by the name of the field. Those without a value are left out.
pub(crate) fn judge(table: &[u8]) -> BTreeMap<String, u64> {
    ROCM.with_packages(&["libamd-smi-dev"]);
    let library = ROCM.libraries().join("libamd_smi.so");
    let run = Run::new();
    write_sysfs(&run, table);
    let mut command = run.command_without_gpu("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c"]);
    command.arg("mount --bind sys /sys && mount -t tmpfs none /dev/shm && exec $0");
    let output = command
        .arg(compile("smi.c", &[library.to_str().unwrap()]))
        .succeeds();
    let field = |line: &str| {
        let (name, value) = line.split_once(' ')?;
        let value = value.parse().ok()?;
        (![u16::MAX.into(), u32::MAX.into(), u64::MAX].contains(&value))
            .then(|| (name.into(), value))
    };
    output.stdout.lines().filter_map(field).collect()
}

#[track_caller]
pub(crate) fn assert_levels_agree(counters: &Counters, fields: &BTreeMap<String, u64>) {
    let power = ["current_socket_power", "average_socket_power"]
        .into_iter()
        .find(|it| fields.contains_key(*it));
    for (counter, field, unit) in [
        ("Power", power.unwrap(), 1.0),
        ("Temperature", "temperature_hotspot", 1.0),
        ("Memory temperature", "temperature_mem", 1.0),
        ("GPU busy", "average_gfx_activity", 1.0),
        ("Memory busy", "average_umc_activity", 1.0),
        ("GPU clock", "current_gfxclk", 1e6),
        ("Memory clock", "current_uclk", 1e6),
    ] {
        assert_eq!(
            counters[counter][0].1,
            fields[field] as f64 * unit,
            "{counter}"
        );
    }
}
