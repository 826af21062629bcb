//! How much memory this process may take.

use std::fs;
use std::path::Path;

/// What the machine has free, or less if a control group has less room left.
pub(super) fn free() -> u64 {
    let available = sysinfo::System::new().map(|mut system| {
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        system.available_memory()
    });
    // A system that does not tell reports 0.
    let on_machine = available.ok().filter(|&free| free > 0).unwrap_or(4 << 30);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    room_in_groups(Path::new("/sys/fs/cgroup"), &groups).map_or(on_machine, |room| room.min(on_machine))
}

/// The least room in any of Linux's control groups that hold the process, given the lines of `/proc/self/cgroup`.
///
/// SLURM and systemd set the limit on a group somewhere above the process's own, and a container has its own group at
/// the `root`. sysinfo would ignore `memory.high`, and count cached files as taken.
fn room_in_groups(root: &Path, groups: &str) -> Option<u64> {
    let in_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, limits, held): (_, &[_], _) = match controllers {
            // Version 2, where a process above `memory.high` is slowed to a crawl.
            "" => (root.into(), &["memory.max", "memory.high"], "anon "),
            _ if controllers.split(',').any(|own| own == "memory") => {
                (root.join("memory"), &["memory.limit_in_bytes"], "total_rss ")
            }
            _ => return None,
        };
        let room = |group: &Path| {
            let read = |file: &str| fs::read_to_string(root.join(group).join(file)).ok();
            let limit: u64 = limits.iter().filter_map(|file| read(file)?.trim().parse().ok()).min()?;
            // Cached files count as usage too, but make way when asked.
            let held = read("memory.stat")
                .and_then(|stat| stat.lines().find_map(|line| line.strip_prefix(held)?.parse().ok()));
            Some(limit.saturating_sub(held.unwrap_or(0)))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(room).min()
    };
    groups.lines().filter_map(in_hierarchy).min()
}

#[test]
fn a_limit_counts_wherever_it_stands_above_the_process() {
    let root = tempfile::tempdir().unwrap();
    let write = |file: &str, text: &str| {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    };
    let room = |groups| room_in_groups(root.path(), groups);
    let task = "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0\n";
    write("system.slice/slurmstepd.scope/job_7/step_0/user/task_0/memory.max", "max\n");
    write("system.slice/slurmstepd.scope/job_8/memory.max", "1\n");
    assert_eq!(room(task), None);
    write("system.slice/slurmstepd.scope/job_7/memory.max", "4000\n");
    write("system.slice/slurmstepd.scope/job_7/memory.stat", "anon_thp 7\nanon 300\nfile 3000\n");
    assert_eq!(room(task), Some(3700));
    write("system.slice/slurmstepd.scope/job_7/step_0/memory.high", "2000\n");
    assert_eq!(room(task), Some(2000));

    write("memory/slurm/uid_1/job_7/step_0/memory.limit_in_bytes", "9223372036854771712\n");
    write("memory/slurm/uid_1/job_7/memory.limit_in_bytes", "5000\n");
    write("memory/slurm/uid_1/job_7/memory.stat", "rss 0\ntotal_rss 1000\n");
    assert_eq!(room("5:cpu,cpuacct:/other\n4:memory:/slurm/uid_1/job_7/step_0\n0::/\n"), Some(4000));

    // A container's own group is mounted at the root, whatever the host calls it.
    write("memory/memory.limit_in_bytes", "600\n");
    assert_eq!(room("4:memory:/docker/0123\n"), Some(600));
}
