//! The sysfs tree that the driver publishes, written to a folder. Node 0 is the CPU.

use crate::memory::VRAM_BYTES;
use crate::settings::SETTINGS;
use std::ffi::{CStr, CString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

pub(crate) const FIRST_GPU_ID: u32 = 1000;
pub(crate) const FIRST_RENDER_NODE: u32 = 128;

const SYSFS_ROOTS: [&[u8]; 3] = [
    b"/sys/devices/virtual/kfd/kfd/topology",
    b"/sys/class/kfd/kfd/topology",
    b"/sys/module/amdgpu",
];

const DRM_ROOT: &[u8] = b"/sys/class/drm";
const PCI_ROOT: &[u8] = b"/sys/bus/pci/devices/";

fn pci_address(gpu: u32) -> String {
    format!("0000:{:02x}:00.0", gpu + 1)
}

/// The GPU in whose folder a path is, and the rest of that path.
pub(crate) fn device_file(path: &CStr) -> Option<(u32, &[u8])> {
    let in_pci = path.to_bytes().strip_prefix(PCI_ROOT);
    let path = in_pci.or_else(|| path.to_bytes().strip_prefix(DRM_ROOT))?;
    (0..SETTINGS.gpus).find_map(|gpu| {
        let folders = [
            pci_address(gpu),
            format!("/card{gpu}/device"),
            format!("/renderD{}/device", FIRST_RENDER_NODE + gpu),
        ];
        let rest = folders
            .iter()
            .find_map(|it| path.strip_prefix(it.as_bytes()))?;
        Some((gpu, rest))
    })
}

/// Where a path in the driver's part of sysfs really is. `None` for any other path.
pub(crate) fn redirect(path: &CStr) -> Option<CString> {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        Tree::describe(SETTINGS.gpus)
            .publish()
            .unwrap_or_else(|error| {
                crate::fail(format_args!("cannot write the topology in /tmp: {error}"))
            })
    });
    let in_topology = || {
        SYSFS_ROOTS
            .iter()
            .find_map(|root| path.to_bytes().strip_prefix(*root))
    };
    let (folder, rest) = if let Some((gpu, rest)) = device_file(path) {
        let own = || FOLDER.join(format!("drm/card{gpu}/device"));
        (SETTINGS.device_files.clone().unwrap_or_else(own), rest)
    } else if let Some(rest) = path.to_bytes().strip_prefix(DRM_ROOT) {
        (FOLDER.join("drm"), rest)
    } else {
        let rest = in_topology()?;
        (FOLDER.clone(), rest)
    };
    CString::new([folder.as_os_str().as_bytes(), rest].concat()).ok()
}

/// Files, by path and content.
#[derive(Default, Hash)]
struct Tree(Vec<(String, String)>);

impl Tree {
    fn describe(gpus: u32) -> Self {
        let mut tree = Self::default();
        tree.put("generation_id", "1\n");
        tree.put("initstate", "live\n");
        tree.put(
            "system_properties",
            "platform_oem 0\nplatform_id 0\nplatform_rev 0\n",
        );
        (0..=gpus).for_each(|node| tree.put_node(node, gpus));
        (0..gpus).for_each(|gpu| tree.put_device(gpu));
        tree
    }

    /// Opening `gpu_metrics` gives the table of that moment.
    fn put_device(&mut self, gpu: u32) {
        let uevent = format!("DRIVER=amdgpu\nPCI_SLOT_NAME={}", pci_address(gpu));
        let files = [
            ("vendor", "0x1002"),
            ("device", "0x740f"),
            ("uevent", &uevent),
            ("gpu_metrics", ""),
            ("gpu_busy_percent", "100"),
            ("mem_info_vram_used", "1073741824"),
            ("mem_info_vram_total", &VRAM_BYTES.to_string()),
            ("power/runtime_status", "active"),
            ("hwmon/hwmon0/name", "amdgpu"),
            ("hwmon/hwmon0/temp3_input", "55000"),
        ];
        for (name, content) in files {
            self.put(
                format!("drm/card{gpu}/device/{name}"),
                format!("{content}\n"),
            );
        }
        let minor = FIRST_RENDER_NODE + gpu;
        self.put(format!("drm/renderD{minor}/dev"), format!("226:{minor}\n"));
    }

    fn put(&mut self, path: impl Into<String>, content: impl Into<String>) {
        self.0.push((path.into(), content.into()));
    }

    fn put_node(&mut self, node: u32, gpus: u32) {
        let mut put =
            |name: &str, content: String| self.put(format!("nodes/{node}/{name}"), content);
        let is_gpu = node > 0;
        let (id, name, bytes) = if is_gpu {
            (FIRST_GPU_ID + node - 1, "aldebaran", VRAM_BYTES)
        } else {
            (0, "", 16 << 30)
        };
        put("gpu_id", format!("{id}\n"));
        put("name", format!("{name}\n"));
        put("properties", node_properties(node, gpus));
        put(
            "mem_banks/0/properties",
            lines(&[
                ("heap_type", is_gpu.into()),
                ("size_in_bytes", bytes),
                ("flags", 0),
                ("width", 4096),
                ("mem_clk_max", 1600),
            ]),
        );
        let cache_sizes: &[u32] = if is_gpu { &[16, 8192] } else { &[] };
        for (index, &size) in (0..).zip(cache_sizes) {
            let cache = lines(&[
                ("processor_id_low", first_simd(node)),
                ("level", index + 1),
                ("size", size),
                ("cache_line_size", 128),
                // rocprofiler-sdk insists on these three.
                ("cache_lines_per_tag", 0),
                ("association", 0),
                ("latency", 0),
                ("type", 9),
            ]);
            put(
                &format!("caches/{index}/properties"),
                cache + "sibling_map 1,0,0,0\n",
            );
        }
        for (index, peer) in (0..=gpus).filter(|&peer| peer != node).enumerate() {
            put(
                &format!("io_links/{index}/properties"),
                link_properties(node, peer),
            );
        }
    }

    /// The folder is named by its content, so processes share it and an edit gets a fresh one.
    fn publish(&self) -> io::Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        // SAFETY: `getuid` has no preconditions.
        let user = unsafe { libc::getuid() };
        let folder = PathBuf::from(format!("/tmp/virtual-gpu-{:x}-{user}", hasher.finish()));
        if folder.exists() {
            return Ok(folder);
        }
        let draft = folder.with_extension(std::process::id().to_string());
        for (name, content) in &self.0 {
            let path = draft.join(name);
            fs::create_dir_all(path.parent().unwrap_or(Path::new("/")))?;
            fs::write(path, content)?;
        }
        match fs::rename(&draft, &folder) {
            Err(_) if folder.exists() => fs::remove_dir_all(draft), // Another process was first.
            outcome => outcome,
        }?;
        Ok(folder)
    }
}

fn lines<T: std::fmt::Display>(properties: &[(&str, T)]) -> String {
    properties
        .iter()
        .map(|(name, value)| format!("{name} {value}\n"))
        .collect()
}

fn first_simd(node: u32) -> u32 {
    0x8000_1000 + node * 0x100
}

fn node_properties(node: u32, gpus: u32) -> String {
    let gpu = |value: u32| if node > 0 { value } else { 0 };
    // SAFETY: `sysconf` has no preconditions.
    let cores = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as u32;
    let common = lines(&[
        ("cpu_cores_count", cores - gpu(cores)),
        ("simd_count", gpu(416)),
        ("mem_banks_count", 1),
        ("caches_count", gpu(2)),
        ("io_links_count", gpus),
        ("p2p_links_count", 0),
        ("cpu_core_id_base", 0),
        ("simd_id_base", gpu(first_simd(node))),
        ("max_waves_per_simd", gpu(8)),
        ("lds_size_in_kb", gpu(64)),
        ("gds_size_in_kb", 0),
        ("num_gws", gpu(64)),
        ("wave_front_size", gpu(64)),
        ("array_count", gpu(8)),
        ("simd_arrays_per_engine", gpu(1)),
        ("cu_per_simd_array", gpu(14)),
        ("simd_per_cu", gpu(4)),
        ("max_slots_scratch_cu", gpu(32)),
        ("gfx_target_version", gpu(90010)),
        ("vendor_id", gpu(0x1002)),
        ("device_id", gpu(0x740f)),
        ("location_id", node << 8),
        ("domain", 0),
        ("drm_render_minor", gpu(FIRST_RENDER_NODE + node - 1)),
        ("hive_id", 0),
        ("num_sdma_engines", gpu(2)),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", gpu(8)),
        ("num_cp_queues", gpu(24)),
        ("max_engine_clk_ccompute", 2000),
    ]);
    if node == 0 {
        return common;
    }
    common
        + &lines(&[
            ("max_engine_clk_fcompute", 1700),
            ("local_mem_size", 0),
            ("fw_version", 83),
            // Bit 29 is debug firmware. Without it `hsa_shut_down` leaves the driver open, and the
            // next `hsa_init` fails.
            ("capability", 0x2000_2280),
            ("debug_prop", 0),
            ("sdma_fw_version", 8),
            ("unique_id", 0),
            ("num_xcc", 1),
        ])
}

fn link_properties(from: u32, to: u32) -> String {
    lines(&[
        ("type", 2),
        ("version_major", 0),
        ("version_minor", 0),
        ("node_from", from),
        ("node_to", to),
        ("weight", if from > 0 && to > 0 { 40 } else { 20 }),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", 312),
        ("max_bandwidth", 32000),
        ("recommended_transfer_size", 0),
        ("flags", 1),
    ])
}
