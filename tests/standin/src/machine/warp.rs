//! A warp: 32 threads that execute each instruction together. Where they part ways, it takes one way and then the other.

use std::ops::Range;

use super::Fault;
use super::memory::Memory;
use crate::ptx::{Action, Kernel, LANES, Mask, Row, lanes_where};

/// Lanes that wait their turn to run from the instruction `at` until the instruction `until`.
struct Path {
    at: usize,
    until: usize,
    lanes: Mask,
}

pub(super) struct Warp<'a> {
    kernel: &'a Kernel,
    pub registers: &'a mut [Row],
    first_thread: usize,
    /// The lanes that have a thread, and those on the present path.
    pub lanes: Mask,
    pub active: Mask,
    /// The next instruction of that path, and the one where it rejoins another.
    pub at: usize,
    until: usize,
    waiting: Vec<Path>,
    tick: u64,
}

impl<'a> Warp<'a> {
    /// It takes the first 32 of the `threads`.
    pub fn new(kernel: &'a Kernel, registers: &'a mut [Row], threads: Range<usize>, tick: u64) -> Self {
        let (lanes, until) = (Mask::MAX >> LANES.saturating_sub(threads.len()), kernel.instructions.len());
        Self {
            kernel,
            registers,
            first_thread: threads.start,
            lanes,
            active: lanes,
            at: 0,
            until,
            waiting: Vec::new(),
            tick,
        }
    }

    /// Runs from the time `now` until it is at a barrier or at the end, and returns the time then.
    pub fn run(&mut self, memory: &mut Memory, mut now: u64) -> Result<u64, Fault> {
        loop {
            while self.at == self.until {
                let Some(Path { at, until, lanes }) = self.waiting.pop() else { return Ok(now) };
                (self.at, self.until, self.active) = (at, until, lanes);
            }
            let instruction = &self.kernel.instructions[self.at];
            memory.counts.warp_instructions += 1;
            memory.counts.thread_instructions += u64::from(self.active.count_ones());
            now += self.tick;
            let passes =
                |(guard, value): (usize, _)| lanes_where(&self.registers[guard].0, |bits| (bits & 1 == 1) == value);
            let lanes = self.active & instruction.guard.map_or(Mask::MAX, passes);

            match &instruction.action {
                _ if lanes == 0 => {}
                Action::Compute { computation, .. } => computation(self.registers, lanes),
                Action::Divide { computation, registers, size } => {
                    if lanes & lanes_where(&self.registers[registers[2]].0, |bits| bits << (64 - 8 * size) == 0) != 0 {
                        return Err("a division by 0".into());
                    }
                    computation(self.registers, lanes);
                }
                Action::Load(access) => memory.load(access, self.registers, lanes, self.first_thread)?,
                Action::Store(access) => memory.store(access, self.registers, lanes, self.first_thread)?,
                Action::Atomic { access, expected, operand } => {
                    memory.atomic(access, (*expected, *operand), self.registers, lanes)?;
                }
                Action::ReadClock(to) => self.registers[*to].set(lanes, &[now; LANES]),
                Action::Hint(_) => {}
                Action::Barrier { .. } => return Ok(now),
                &Action::Branch { target, rejoin } => {
                    self.branch(lanes, target, rejoin);
                    continue;
                }
            }
            self.at += 1;
        }
    }

    fn branch(&mut self, taking: Mask, target: usize, rejoin: usize) {
        if taking != self.active {
            self.waiting.push(Path { at: rejoin, until: self.until, lanes: self.active });
            self.waiting.push(Path { at: self.at + 1, until: rejoin, lanes: self.active & !taking });
            (self.until, self.active) = (rejoin, taking);
        }
        self.at = target;
    }
}
