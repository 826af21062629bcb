//! From the text of PTX to a [`Kernel`] that the machine can execute.
//!
//! It takes the part of PTX that the kernels use. Anything else is refused by name when the kernel is loaded.

mod arithmetic;
mod fold;
mod link;
mod parse;

use std::ops::Range;

pub use parse::Module;

pub const LANES: usize = 32;

/// Lane `i` of a warp as bit `i`.
pub type Mask = u32;

/// A register's value in each lane. Whatever its type, it takes 64 bits here, and its readers keep the low ones.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Row(pub [u64; LANES]);

impl Row {
    /// Takes the `values` in the lanes of `mask`.
    #[inline(always)]
    pub fn set(&mut self, mask: Mask, values: &[u64; LANES]) {
        for lane in 0..LANES {
            self.0[lane] = blend(u64::from(mask) >> lane, values[lane], self.0[lane]);
        }
    }
}

/// `yes` if the lowest bit of `choice` is set. It has no branch, so that the compiler vectorises it.
#[inline(always)]
fn blend(choice: u64, yes: u64, no: u64) -> u64 {
    no ^ (no ^ yes) & (choice & 1).wrapping_neg()
}

/// The lanes in which `holds` is true of the `values`.
#[inline(always)]
pub fn lanes_where(values: &[u64; LANES], holds: impl Fn(u64) -> bool) -> Mask {
    // In 64 bits like the values, which lets the compiler vectorise it.
    (0..LANES).map(|lane| u64::from(holds(values[lane])) << lane).sum::<u64>() as Mask
}

#[inline(always)]
pub fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// The index of a [`Row`]. Constants and special registers have rows too.
pub type Register = usize;

/// Sets a register from others, in the lanes of the mask.
pub type Computation = Box<dyn Fn(&mut [Row], Mask) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    /// The kernel's argument.
    Param,
}

/// Something in memory that the PTX declares.
pub struct Variable {
    pub name: String,
    pub space: Space,
    /// `None` is the dynamic shared memory, which the launch sizes.
    pub bytes: Option<usize>,
}

/// A load, a store or an atomic operation.
pub struct Access {
    /// `None` is the generic space, which holds all the others.
    pub space: Option<Space>,
    pub base: Register,
    pub offset: u64,
    /// The bytes of one element.
    pub size: usize,
    /// A register for each element.
    pub values: Vec<Register>,
}

pub enum Action {
    /// It sets the first of its `registers` from the others.
    Compute {
        computation: Computation,
        registers: Vec<Register>,
    },
    /// An integer division or remainder, which is undefined where the last of its `registers` is 0.
    Divide {
        computation: Computation,
        registers: Vec<Register>,
        size: usize,
    },
    Load(Access),
    Store(Access),
    /// Sets memory to `operand` where it holds what is `expected`, or without that, adds `operand` to it.
    Atomic {
        access: Access,
        expected: Option<Register>,
        operand: Register,
    },
    /// Lanes that part ways here go on together from `rejoin`, the first instruction that all their paths have.
    Branch {
        target: usize,
        rejoin: usize,
    },
    /// With a vote, its first register gets whether the second holds in any thread of the block.
    Barrier {
        vote: Option<(Register, Register)>,
    },
    ReadClock(Register),
    /// It reads a register, and has no effect here, as with a prefetch.
    Hint(Register),
}

pub struct Instruction {
    /// It acts only in the lanes where this predicate has this value.
    pub guard: Option<(Register, bool)>,
    pub action: Action,
    /// Where it stands in the module's text.
    pub source: Range<usize>,
}

impl Instruction {
    /// The instructions that can follow it, if it stands `at` this index.
    fn successors(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        let both = match self.action {
            Action::Branch { target, .. } => [Some(target), self.guard.map(|_| at + 1)],
            _ => [Some(at + 1), None],
        };
        both.into_iter().flatten()
    }
}

/// What a register holds before the first instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    /// `%tid`, `%ntid`, `%ctaid` and `%nctaid`, along an axis.
    Thread(usize),
    Threads(usize),
    Block(usize),
    Blocks(usize),
}

/// An entry point, with every call in it inlined. It ends by running past its last instruction.
pub struct Kernel {
    pub name: String,
    pub text: std::sync::Arc<str>,
    pub instructions: Vec<Instruction>,
    pub registers: usize,
    pub presets: Vec<(Register, Preset)>,
    /// The kernel's one argument comes first.
    pub variables: Vec<Variable>,
    pub most_threads: u32,
}

/// Each variable has this many bits of address to itself, so an index that runs off one never lands in another. All of
/// them lie below 2³², since addresses in shared memory have 32 bits.
pub const VARIABLE_BITS: u32 = 24;

pub fn address_of(variable: usize) -> u64 {
    (variable as u64 + 1) << VARIABLE_BITS
}
