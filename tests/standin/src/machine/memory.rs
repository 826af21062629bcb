//! Memory, with every access checked. Each allocation and each variable has a range of addresses that is far from any
//! other and is never used again, so a stray index or a stale pointer always faults.

use std::ops::Range;

use super::races::{Epochs, History};
use super::{Fault, Launch, traffic};
use crate::counts::KernelCounts;
use crate::ptx::{Access, LANES, Mask, Register, Row, Space, VARIABLE_BITS, lanes_of, lanes_where};
use crate::settings::Settings;

const ALLOCATION_BITS: u32 = 40;
/// Fresh memory holds NaNs and huge indices, so that reading it shows.
const UNSET: u8 = 0xFF;

struct Buffer {
    space: Space,
    /// The bytes that a thread can reach. Local memory has so many for each thread.
    size: usize,
    bytes: Vec<u8>,
    history: History,
}

impl Buffer {
    fn new(space: Space, size: usize, copies: usize) -> Self {
        Self { space, size, bytes: vec![UNSET; size * copies], history: History::default() }
    }
}

/// The global memory of all devices: each allocation with its device, until it is freed.
#[derive(Default)]
pub struct Heap(Vec<Option<(usize, Buffer)>>);

/// The index of the range of `bits` that `address` is in, and where in it. No range holds the address 0.
fn split(address: u64, bits: u32) -> (usize, usize) {
    (((address >> bits) as usize).wrapping_sub(1), (address & ((1 << bits) - 1)) as usize)
}

impl Heap {
    pub fn allocate(&mut self, device: usize, bytes: usize) -> u64 {
        self.0.push(Some((device, Buffer::new(Space::Global, bytes, 1))));
        (self.0.len() as u64) << ALLOCATION_BITS
    }

    /// Returns the bytes that were freed, or `None` if `address` is no allocation of `device`.
    pub fn free(&mut self, device: usize, address: u64) -> Option<usize> {
        let (index, offset) = split(address, ALLOCATION_BITS);
        Some(self.0.get_mut(index)?.take_if(|(owner, _)| *owner == device && offset == 0)?.1.size)
    }

    fn buffer(&mut self, device: usize, index: usize) -> Option<&mut Buffer> {
        self.0.get_mut(index)?.as_mut().filter(|(owner, _)| *owner == device).map(|(_, buffer)| buffer)
    }

    /// So many `bytes` from `address` on, if they lie in one allocation of `device`.
    pub fn slice(&mut self, device: usize, address: u64, bytes: usize) -> Option<&mut [u8]> {
        let (index, offset) = split(address, ALLOCATION_BITS);
        self.buffer(device, index)?.bytes.get_mut(offset..offset + bytes)
    }
}

/// All that the running block can reach.
pub(super) struct Memory<'a> {
    heap: &'a mut Heap,
    device: usize,
    variables: Vec<Buffer>,
    epochs: &'a mut Epochs,
    checks_races: bool,
    counts_traffic: bool,
    pub counts: KernelCounts,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Atomic,
}

/// Where each lane of a warp reads or writes in one buffer.
type Offsets = [u64; LANES];

fn element(offset: u64, index: usize, size: usize) -> Range<usize> {
    offset as usize + index * size..offset as usize + (index + 1) * size
}

#[inline(always)]
fn read(bytes: &[u8]) -> u64 {
    let mut wide = [0; 8];
    wide[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(wide)
}

#[inline(always)]
fn write(bits: u64, bytes: &mut [u8]) {
    bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
}

/// Calls `work` with a `size` that the compiler knows, which turns each copy into one instruction.
#[inline(always)]
fn with_size(size: usize, mut work: impl FnMut(usize)) {
    match size {
        1 => work(1),
        2 => work(2),
        4 => work(4),
        _ => work(8),
    }
}

impl<'a> Memory<'a> {
    pub fn new(heap: &'a mut Heap, epochs: &'a mut Epochs, launch: &Launch, settings: &Settings) -> Self {
        let variables = launch.kernel.variables.iter().map(|variable| {
            let copies = if variable.space == Space::Local { launch.thread_count() } else { 1 };
            Buffer::new(variable.space, variable.bytes.unwrap_or(launch.dynamic_shared), copies)
        });
        let mut variables: Vec<_> = variables.collect();
        variables[0].bytes.copy_from_slice(launch.argument);
        epochs.begin_launch();
        let (checks_races, counts_traffic) = (settings.races, settings.log.is_some());
        Self {
            heap,
            device: launch.device,
            variables,
            epochs,
            checks_races,
            counts_traffic,
            counts: Default::default(),
        }
    }

    pub fn begin_block(&mut self) {
        self.epochs.begin_block();
        self.variables[1..].iter_mut().for_each(|variable| variable.bytes.fill(UNSET));
    }

    pub fn pass_barrier(&mut self) {
        self.epochs.pass_barrier();
        self.counts.barriers += 1;
    }

    pub fn load(&mut self, access: &Access, rows: &mut [Row], lanes: Mask, first_thread: usize) -> Result<(), Fault> {
        self.visit(access, Use::Read, rows[access.base], (lanes, first_thread), |bytes, offsets, lanes| {
            let first = offsets[lanes.trailing_zeros() as usize];
            let is_uniform = lanes & lanes_where(offsets, |offset| offset != first) == 0;
            for (index, &to) in access.values.iter().enumerate() {
                let to = &mut rows[to];
                with_size(
                    access.size,
                    #[inline(always)]
                    |size| match is_uniform {
                        true => to.set(lanes, &[read(&bytes[element(first, index, size)]); LANES]),
                        false => lanes_of(lanes)
                            .for_each(|lane| to.0[lane] = read(&bytes[element(offsets[lane], index, size)])),
                    },
                );
            }
        })
    }

    pub fn store(&mut self, access: &Access, rows: &[Row], lanes: Mask, first_thread: usize) -> Result<(), Fault> {
        self.visit(access, Use::Write, rows[access.base], (lanes, first_thread), |bytes, offsets, lanes| {
            for (index, &from) in access.values.iter().enumerate() {
                with_size(
                    access.size,
                    #[inline(always)]
                    |size| {
                        for lane in lanes_of(lanes) {
                            write(rows[from].0[lane], &mut bytes[element(offsets[lane], index, size)]);
                        }
                    },
                );
            }
        })
    }

    pub fn atomic(
        &mut self,
        access: &Access,
        (expected, operand): (Option<Register>, Register),
        rows: &mut [Row],
        lanes: Mask,
    ) -> Result<(), Fault> {
        self.visit(access, Use::Atomic, rows[access.base], (lanes, 0), |bytes, offsets, lanes| {
            for lane in lanes_of(lanes) {
                let bytes = &mut bytes[element(offsets[lane], 0, access.size)];
                let old = read(bytes);
                match expected.map(|expected| *bytes == rows[expected].0[lane].to_le_bytes()[..access.size]) {
                    Some(true) => write(rows[operand].0[lane], bytes),
                    Some(false) => {}
                    None => write(old.wrapping_add(rows[operand].0[lane]), bytes),
                }
                rows[access.values[0]].0[lane] = old;
            }
        })
    }

    /// Checks and counts an access, and calls `act` for each buffer that some lanes reach.
    #[inline(always)]
    fn visit(
        &mut self,
        access: &Access,
        usage: Use,
        Row(bases): Row,
        (mut left, first_thread): (Mask, usize),
        mut act: impl FnMut(&mut [u8], &Offsets, Mask),
    ) -> Result<(), Fault> {
        let kept = if access.space == Some(Space::Shared) { u32::MAX.into() } else { u64::MAX };
        let addresses = bases.map(|base| base.wrapping_add(access.offset) & kept);
        let width = (access.size * access.values.len()) as u64;
        while left != 0 {
            let first = addresses[left.trailing_zeros() as usize];
            let is_global = first >> ALLOCATION_BITS != 0;
            let bits = if is_global { ALLOCATION_BITS } else { VARIABLE_BITS };
            let (index, _) = split(first, bits);
            let buffer = if is_global { self.heap.buffer(self.device, index) } else { self.variables.get_mut(index) };
            let buffer = buffer.filter(|buffer| access.space.is_none_or(|space| space == buffer.space));
            let buffer = buffer.ok_or_else(|| format!("nothing is at the address {first:#x}"))?;

            let mut offsets = addresses.map(|address| address.wrapping_sub(first >> bits << bits));
            let lanes = left & lanes_where(&offsets, |offset| offset >> bits == 0);
            left &= !lanes;
            let (space, size) = (buffer.space, buffer.size);
            let is_stray = |offset: u64| (offset & (width - 1) != 0) | (offset.wrapping_add(width) > size as u64);
            if let Some(lane) = lanes_of(lanes & lanes_where(&offsets, is_stray)).next() {
                let (offset, thread) = (offsets[lane], first_thread + lane);
                let fault = if offset % width == 0 { "out of bounds" } else { "misaligned" };
                return Err(format!("thread {thread} is {fault}, at byte {offset} of {size} in {space:?} memory"));
            }

            if self.counts_traffic {
                traffic::count(&mut self.counts, space, usage == Use::Read, &offsets, lanes, width);
            }
            match space {
                Space::Param if usage != Use::Read => return Err("the kernel's argument is written to".into()),
                Space::Local => (0..LANES).filter(|lane| lanes >> lane & 1 == 1).for_each(|lane| {
                    offsets[lane] += ((first_thread + lane) * size) as u64;
                }),
                Space::Global | Space::Shared if self.checks_races && usage != Use::Atomic => {
                    let accesses =
                        lanes_of(lanes).map(|lane| (first_thread + lane, element(offsets[lane], 0, width as usize)));
                    buffer.history.note(self.epochs, (space, size), usage == Use::Write, accesses)?;
                }
                _ => {}
            }
            act(&mut buffer.bytes, &offsets, lanes);
        }
        Ok(())
    }
}
