//! How a launch shares out a planner's runs and their states.

use super::SWEEP_STATS_LENGTH;

/// The most threads of a block.
pub(crate) const PLANNER_THREADS: u32 = 256;
/// The threads that keep a multiprocessor busy.
const BUSY_THREADS: u32 = 1024;

/// The wide layout is for stages that have so many states on average. A launch costs about as much as a block takes for
/// half of those.
const WIDE_STAGE: u32 = if cfg!(test) { 2 } else { 2048 };
/// The threads of a launch in that layout: enough for a large GPU.
pub(super) const WIDE_THREADS: u32 = if cfg!(test) { 300 } else { 1 << 17 };

/// A block has so many runs in its `lanes`, and so many `workers` for each.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub lanes: u32,
    pub workers: u32,
    pub v_is_shared: bool,
}

/// What decides the layout of a model on a device.
pub(super) struct Sizes {
    /// The bytes of a number.
    pub number: usize,
    pub places: usize,
    /// The states of a stage, on average and at most.
    pub stage: u32,
    pub widest_stage: u32,
    pub multiprocessors: u32,
    pub shared_memory: usize,
}

impl Sizes {
    pub fn shared_bytes(&self, Layout { lanes, workers, v_is_shared }: Layout) -> usize {
        let v = if v_is_shared { self.places + 1 } else { 0 };
        lanes as usize * (workers as usize * (SWEEP_STATS_LENGTH + 1) + v) * self.number
    }

    /// The layouts that could be the fastest on a full device.
    pub fn candidates(&self) -> Vec<Layout> {
        let shapes = [(32, 1), (32, 2), (32, 4), (32, 8), (16, 16), (8, 32)];
        let both =
            shapes.map(|(lanes, workers)| [false, true].map(|v_is_shared| Layout { lanes, workers, v_is_shared }));
        let is_worth_timing = |&layout: &Layout| {
            let threads = (self.shared_memory / self.shared_bytes(layout)) as u32 * layout.lanes * layout.workers;
            let is_busy =
                if layout.v_is_shared { threads >= BUSY_THREADS / 2 } else { layout.lanes == 32 && threads > 0 };
            is_busy && layout.workers < 2 * self.stage
        };
        both.into_iter().flatten().filter(is_worth_timing).collect()
    }

    /// Spreads so many `runs` over all the multiprocessors, with as many workers as keep those busy.
    pub fn spread(&self, runs: u32) -> Layout {
        let each = runs.div_ceil(self.multiprocessors);
        let most = PLANNER_THREADS.min((self.shared_memory / ((SWEEP_STATS_LENGTH + 1) * self.number)) as u32);
        let lanes = 1 << each.min(most).min(32).ilog2();
        let workers = BUSY_THREADS.div_ceil(each).min(self.stage).next_power_of_two().min(most / lanes);
        let shared = Layout { lanes, workers, v_is_shared: true };
        let blocks = each.div_ceil(lanes).min(BUSY_THREADS / (lanes * workers));
        Layout { v_is_shared: blocks as usize * self.shared_bytes(shared) <= self.shared_memory, ..shared }
    }

    /// The threads that the wide layout gives each of so many `runs`, if it pays.
    pub fn wide_workers(&self, runs: u32) -> Option<u32> {
        let pays = self.stage >= WIDE_STAGE && runs < self.multiprocessors * BUSY_THREADS / PLANNER_THREADS / 2;
        pays.then(|| self.widest_stage.min(WIDE_THREADS / runs).max(1))
    }
}
