//! Executes a launch: its blocks one after the other, and a block's warps in turn from one barrier to the next.

mod memory;
mod races;
#[cfg(test)]
mod tests;
mod traffic;
mod warp;

pub use memory::Heap;
use memory::Memory;
use races::Epochs;
use warp::Warp;

use crate::counts::KernelCounts;
use crate::ptx::{Action, Kernel, LANES, Preset, Row, lanes_where};
use crate::settings::Settings;

/// What a kernel did that a GPU does not allow, or does not define.
pub type Fault = String;

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub device: usize,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub dynamic_shared: usize,
    pub argument: &'a [u8],
}

/// What lasts from one launch to the next.
#[derive(Default)]
pub struct Machine {
    pub heap: Heap,
    /// Each warp's registers. As on a GPU, they start with whatever was left in them.
    registers: Vec<Vec<Row>>,
    epochs: Epochs,
    /// The made-up clock, in nanoseconds.
    now: u64,
}

/// The place along `axis` of the element `index` of a box of `shape`.
fn coordinate(index: u32, shape: [u32; 3], axis: usize) -> u64 {
    (index / shape[..axis].iter().product::<u32>() % shape[axis]).into()
}

impl Launch<'_> {
    fn thread_count(&self) -> usize {
        self.threads.iter().product::<u32>() as usize
    }

    /// Fills in the constants and the special registers. After the first block, only the block's place changes.
    fn preset(&self, registers: &mut Vec<Row>, block: u32, first_thread: usize) {
        registers.resize(registers.len().max(self.kernel.registers), Row([u64::MAX; LANES]));
        for &(register, preset) in &self.kernel.presets {
            registers[register].0 = match preset {
                Preset::Block(axis) => [coordinate(block, self.blocks, axis); LANES],
                _ if block > 0 => continue,
                Preset::Constant(bits) => [bits; LANES],
                Preset::Blocks(axis) => [self.blocks[axis].into(); LANES],
                Preset::Threads(axis) => [self.threads[axis].into(); LANES],
                Preset::Thread(axis) => {
                    std::array::from_fn(|lane| coordinate((first_thread + lane) as u32, self.threads, axis))
                }
            };
        }
    }

    /// Says where in the PTX a fault happened.
    fn locate(&self, fault: &str, block: u32, instruction: usize) -> Fault {
        let Kernel { name, text, instructions, .. } = self.kernel;
        let place = instructions.get(instruction).map_or("at its end".into(), |instruction| {
            let words: Vec<_> = text[instruction.source.clone()].split_whitespace().collect();
            format!("line {}: {}", text[..instruction.source.end].lines().count(), words.join(" "))
        });
        format!("{fault}, in block {block} of {name}, {place}")
    }
}

impl Machine {
    pub fn run(&mut self, launch: &Launch, settings: &Settings) -> Result<KernelCounts, Fault> {
        let threads = launch.thread_count();
        self.registers.resize_with(self.registers.len().max(threads.div_ceil(LANES)), Vec::new);
        let mut memory = Memory::new(&mut self.heap, &mut self.epochs, launch, settings);
        // When each multiprocessor is next free.
        let mut free_at = vec![self.now; settings.multiprocessors.max(1) as usize];
        for block in 0..launch.blocks.iter().product() {
            memory.begin_block();
            let clock = free_at.iter_mut().min().expect("there is a multiprocessor");
            let mut warps = Vec::new();
            for (registers, first_thread) in self.registers.iter_mut().zip((0..threads).step_by(LANES)) {
                launch.preset(registers, block, first_thread);
                warps.push(Warp::new(launch.kernel, registers, first_thread..threads, settings.tick));
            }
            let outcome = run_block(launch.kernel, &mut warps, &mut memory, clock);
            outcome.map_err(|(fault, instruction)| launch.locate(&fault, block, instruction))?;
        }
        let began = std::mem::replace(&mut self.now, free_at.into_iter().max().unwrap_or_default());
        Ok(KernelCounts { launches: 1, longest_launch: self.now - began, ..memory.counts })
    }
}

/// Moves `clock` on to when the block ends. A fault comes with its instruction.
fn run_block(kernel: &Kernel, warps: &mut [Warp], memory: &mut Memory, clock: &mut u64) -> Result<(), (Fault, usize)> {
    loop {
        let began = *clock;
        for warp in &mut *warps {
            *clock = warp.run(memory, began).map_err(|fault| (fault, warp.at))?.max(*clock);
        }
        let first = warps.iter().map(|warp| warp.at).min().unwrap_or_default();
        let Some(Action::Barrier { vote }) = kernel.instructions.get(first).map(|instruction| &instruction.action)
        else {
            return Ok(());
        };
        if warps.iter().any(|warp| warp.at != first || warp.active != warp.lanes) {
            return Err(("some threads of the block missed a barrier".into(), first));
        }
        if let Some((any, own)) = *vote {
            let has_vote = |warp: &Warp| lanes_where(&warp.registers[own].0, |vote| vote & 1 == 1) & warp.lanes != 0;
            let outcome = Row([warps.iter().any(has_vote).into(); LANES]);
            warps.iter_mut().for_each(|warp| warp.registers[any] = outcome);
        }
        warps.iter_mut().for_each(|warp| warp.at += 1);
        memory.pass_barrier();
    }
}
