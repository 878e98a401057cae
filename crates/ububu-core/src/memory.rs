//! The memory that this process may use, so that a job too large for it is refused before it allocates.

use std::fs;
use std::path::Path;

/// A job that needs fewer bytes than this need not ask how many there are.
pub const MODEST: f64 = 2.5e8;

/// The bytes that this process may use: the least that the machine, its control groups and `ulimit` allow.
/// Infinite if the system does not say.
pub fn limit() -> f64 {
    let root = Path::new("/");
    let limits = installed().into_iter().chain(group_limits(root)).chain(resource_limits(root));
    limits.min().map_or(f64::INFINITY, |bytes| bytes as f64)
}

fn installed() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    Some(system.total_memory()).filter(|&bytes| bytes > 0)
}

/// A file that is absent sets no limit.
fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The limits of this process's Linux control group and of each group above it, as cgroups(7) describes them.
///
/// `sysinfo` finds none if a group on the way has no memory controller, as the innermost often has not.
fn group_limits(root: &Path) -> Vec<u64> {
    let groups = text(&root.join("proc/self/cgroup"));
    let limits_under = |mount: &str| {
        // The fields are those of proc_pid_mountinfo(5).
        let (place, system) = mount.split_once(" - ")?;
        let (controller, file) = match system.split(' ').next()? {
            "cgroup2" => ("", "memory.max"),
            "cgroup" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then_some(Path::new(group))
        })?;
        let mut fields = place.split(' ').skip(3);
        let within = group.strip_prefix(fields.next()?).ok()?;
        let top = root.join(fields.next()?.trim_start_matches('/'));
        let limit = |group: &Path| text(&top.join(group).join(file)).trim().parse::<u64>().ok();
        Some(Vec::from_iter(within.ancestors().filter_map(limit)))
    };
    text(&root.join("proc/self/mountinfo")).lines().filter_map(limits_under).flatten().collect()
}

/// The limits of `ulimit -v` and `ulimit -d`. They count address space, so what is reserved and unused, such as
/// the threads' stacks, is taken off.
fn resource_limits(root: &Path) -> Vec<u64> {
    let limits = text(&root.join("proc/self/limits"));
    let status = text(&root.join("proc/self/status"));
    let figure = |table: &str, name: &str| -> Option<u64> {
        table.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    };
    let left = |(limit, reserved)| {
        let idle = figure(&status, reserved)?.saturating_sub(figure(&status, "VmRSS:")?);
        Some(figure(&limits, limit)?.saturating_sub(1024 * idle))
    };
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")].into_iter().filter_map(left).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn every_group_above_a_task_counts_and_no_other() {
        let root = tree(&[
            ("proc/self/cgroup", "0::/slurm/job_7/step_0/task_0\n"),
            (
                "proc/self/mountinfo",
                "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
            ),
            ("sys/fs/cgroup/slurm/memory.max", "9000\n"),
            ("sys/fs/cgroup/slurm/job_7/memory.max", "2000\n"),
            ("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"),
            ("sys/fs/cgroup/slurm/job_8/memory.max", "1000\n"),
        ]);
        assert_eq!(group_limits(root.path()), [2000, 9000]);
    }

    #[test]
    fn a_first_version_group_is_found_inside_a_containers_mount() {
        let root = tree(&[
            ("proc/self/cgroup", "5:cpu,cpuacct:/docker/a/other\n4:memory:/docker/a/job\n0::/\n"),
            (
                "proc/self/mountinfo",
                "31 22 0:27 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
            ),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n"),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000\n"),
            ("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1000\n"),
        ]);
        assert_eq!(group_limits(root.path()), [3000, 8000]);
    }

    #[test]
    fn the_soft_limit_counts_less_what_is_reserved() {
        let root = tree(&[
            (
                "proc/self/limits",
                "Max data size  unlimited  unlimited  bytes\nMax address space  1024000  9000000  bytes\n",
            ),
            ("proc/self/status", "VmSize:\t  300 kB\nVmRSS:\t  100 kB\nVmData:\t  200 kB\n"),
        ]);
        assert_eq!(resource_limits(root.path()), [800 * 1024]);
    }

    #[test]
    fn a_system_without_these_files_sets_no_limit() {
        let root = tree(&[]);
        assert!(group_limits(root.path()).is_empty() && resource_limits(root.path()).is_empty());
    }
}
