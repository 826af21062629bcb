//! What the stand-in counts. None of it is a GPU's time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The counts of one kernel, over all its launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelCounts {
    /// How often it was launched.
    pub launches: u64,
    /// PTX instructions, once for each thread that reached them.
    pub thread_instructions: u64,
    /// PTX instructions, once for each warp that reached them. A warp that diverges pays for both ways.
    pub warp_instructions: u64,
    /// Loads from global memory and stores to it, once for each warp.
    pub global_requests: u64,
    /// The distinct 32-byte sectors that each of those touched.
    pub global_sectors: u64,
    /// The further turns that shared memory took because threads wanted different words of one bank.
    pub bank_conflicts: u64,
    /// Loads from local memory, once for each warp.
    pub local_loads: u64,
    /// Barriers, once for each block.
    pub barriers: u64,
    /// The nanoseconds of its longest launch, by the stand-in's made-up clock.
    pub longest_launch: u64,
}

impl KernelCounts {
    /// Takes in more launches.
    pub fn add(&mut self, other: &Self) {
        self.launches += other.launches;
        self.thread_instructions += other.thread_instructions;
        self.warp_instructions += other.warp_instructions;
        self.global_requests += other.global_requests;
        self.global_sectors += other.global_sectors;
        self.bank_conflicts += other.bank_conflicts;
        self.local_loads += other.local_loads;
        self.barriers += other.barriers;
        self.longest_launch = self.longest_launch.max(other.longest_launch);
    }
}

/// What a process did with the driver since it last wrote to the log, which has one of these on each line.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The bytes of all uploads.
    pub bytes_to_device: u64,
    /// The bytes of all downloads.
    pub bytes_from_device: u64,
    /// The CPU time inside the driver.
    pub driver_seconds: f64,
    /// By the kernel's name.
    pub kernels: BTreeMap<String, KernelCounts>,
}

impl Usage {
    /// Takes in another line of the log.
    pub fn add(&mut self, other: Self) {
        self.bytes_to_device += other.bytes_to_device;
        self.bytes_from_device += other.bytes_from_device;
        self.driver_seconds += other.driver_seconds;
        other.kernels.into_iter().for_each(|(name, counts)| self.kernels.entry(name).or_default().add(&counts));
    }
}
