//! Refusing an allocation that the system would grant and then kill the process for.

use std::fs;
use std::path::Path;

use sysinfo::System;

use crate::{Error, Result};

/// Asking the system costs more than filling anything smaller than this.
const WORTH_ASKING: u128 = 256 << 20;

/// The bytes that can still be filled: free memory and swap, within the process's own limits.
pub fn available() -> u64 {
    if !sysinfo::IS_SUPPORTED_SYSTEM {
        return u64::MAX;
    }
    let mut system = System::new();
    system.refresh_memory();
    let machine = system.available_memory().saturating_add(system.free_swap());
    let read = |path: &Path| fs::read_to_string(path).ok();
    let limits = [room_in_cgroups(&read, system.free_swap()), room_in_address_space(&read)];
    limits.into_iter().flatten().fold(machine, u64::min)
}

/// Gives the text of one of Linux's files about the process.
type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The number after `name` on the line that starts with it.
fn entry(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// What `ulimit -v` leaves.
fn room_in_address_space(read: Read) -> Option<u64> {
    let limit = entry(&read("/proc/self/limits".as_ref())?, "Max address space")?;
    Some(limit.saturating_sub(entry(&read("/proc/self/status".as_ref())?, "VmSize:")? << 10))
}

/// The least that the process's cgroup and those above it leave.
///
/// sysinfo sees only the topmost, which has no limit under Slurm or systemd.
fn room_in_cgroups(read: Read, free_swap: u64) -> Option<u64> {
    let groups = read("/proc/self/cgroup".as_ref())?;
    let rooms = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_v1 = controllers.split(',').any(|controller| controller == "memory");
        let top = Path::new(if is_v1 { "/sys/fs/cgroup/memory" } else { "/sys/fs/cgroup" });
        if !is_v1 && !controllers.is_empty() {
            return None;
        }
        let group = group.trim_start_matches('/');
        // A container may have its own group at the top, and no folders for those on the way.
        let folders = Path::new(group).ancestors().map(|group| top.join(group));
        folders.filter_map(|folder| room_in_cgroup(read, &folder, is_v1, free_swap)).min()
    });
    rooms.min()
}

/// None if it has no limit.
fn room_in_cgroup(read: Read, folder: &Path, is_v1: bool, free_swap: u64) -> Option<u64> {
    let number = |name: &str| read(&folder.join(name))?.trim().parse::<u64>().ok();
    let left = |limit: &str, usage: &str, reclaimable: u64| {
        Some(number(limit)?.saturating_sub(number(usage)?.saturating_sub(reclaimable)))
    };
    let statistics = read(&folder.join("memory.stat")).unwrap_or_default();
    let sum = |names: &[&str]| names.iter().filter_map(|name| entry(&statistics, name)).sum();
    if is_v1 {
        let cache = sum(&["total_active_file ", "total_inactive_file "]);
        let memory = left("memory.limit_in_bytes", "memory.usage_in_bytes", cache)?;
        let with_swap = left("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes", cache);
        Some(memory.saturating_add(free_swap).min(with_swap.unwrap_or(u64::MAX)))
    } else {
        let cache = sum(&["active_file ", "inactive_file ", "slab_reclaimable "]);
        let swap = left("memory.swap.max", "memory.swap.current", 0).unwrap_or(u64::MAX);
        Some(left("memory.max", "memory.current", cache)?.saturating_add(swap.min(free_swap)))
    }
}

/// Gives `bytes` back if that much memory is available; `way_out` ends the message if it is not.
#[inline]
pub fn require(bytes: u128, way_out: &str) -> Result<usize> {
    if bytes < WORTH_ASKING { Ok(bytes as usize) } else { ask_for(bytes, way_out) }
}

fn ask_for(bytes: u128, way_out: &str) -> Result<usize> {
    let available = available().min(isize::MAX as u64).into();
    if bytes <= available {
        return Ok(bytes as usize);
    }
    Err(Error::Memory(format!(
        "the result needs {bytes} bytes ({}) and {} of memory is available; {way_out}",
        readable(bytes),
        readable(available),
    )))
}

/// A byte count in the unit that suits it.
///
/// ```
/// assert_eq!(ketflow_runtime::memory::readable(3 << 29), "1.5 GiB");
/// ```
pub fn readable(bytes: u128) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1) {
        0 => format!("{bytes} B"),
        unit => format!("{:.1} {}", bytes as f64 / (1u64 << (10 * unit)) as f64, UNITS[unit]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files are named from `/sys/fs/cgroup` on. The machine has 50 bytes of free swap.
    fn room(groups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let read = |path: &Path| match path.strip_prefix("/sys/fs/cgroup") {
            Ok(name) => Some(files.iter().find(|file| Path::new(file.0) == name)?.1.to_owned()),
            Err(_) => Some(groups.to_owned()),
        };
        room_in_cgroups(&read, 50)
    }

    #[test]
    fn version_2_has_the_tightest_limit_above_the_process() {
        let mut files = vec![
            ("job/step/memory.max", "max\n"),
            ("job/step/memory.current", "300\n"),
            ("job/memory.max", "1000\n"),
            ("job/memory.current", "900\n"),
            ("job/memory.stat", "anon 300\nshmem 100\ninactive_file 400\nactive_file 100\n"),
            ("memory.max", "9000\n"),
            ("memory.current", "900\n"),
        ];
        assert_eq!(room("0::/job/step\n", &files), Some(650));
        files.extend([("job/memory.swap.max", "0\n"), ("job/memory.swap.current", "0\n")]);
        assert_eq!(room("0::/job/step\n", &files), Some(600));
        assert_eq!(room("0::/\n", &files), Some(8150));
        assert_eq!(room("0::/job/step\n", &files[..2]), None);
    }

    #[test]
    fn version_1_in_a_container_has_its_limit_at_the_top() {
        let groups = "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n";
        let mut files = vec![
            ("memory/memory.limit_in_bytes", "1000\n"),
            ("memory/memory.usage_in_bytes", "900\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 400\n"),
        ];
        assert_eq!(room(groups, &files), Some(550));
        files.push(("memory/memory.memsw.limit_in_bytes", "1020\n"));
        files.push(("memory/memory.memsw.usage_in_bytes", "910\n"));
        assert_eq!(room(groups, &files), Some(510));
    }
}
