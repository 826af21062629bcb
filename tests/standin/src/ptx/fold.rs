//! Works out what depends only on constants before a kernel runs, and drops the code that this leaves idle.
//!
//! The host fixes some words of a kernel as it loads it, and counts on the driver's compiler to do just that. Without
//! this, the tests of those words would count as work.

use std::collections::{HashMap, HashSet};

use super::{Access, Action, Instruction, Kernel, LANES, Mask, Preset, Register, Row, Space};

fn written(action: &Action) -> &[Register] {
    match action {
        Action::Compute { registers, .. } | Action::Divide { registers, .. } => &registers[..1],
        Action::Load(access) | Action::Atomic { access, .. } => &access.values,
        Action::ReadClock(to) | Action::Barrier { vote: Some((to, _)) } => std::slice::from_ref(to),
        Action::Store(_) | Action::Hint(_) | Action::Branch { .. } | Action::Barrier { vote: None } => &[],
    }
}

fn read(Instruction { guard, action, .. }: &Instruction) -> Vec<Register> {
    let operands = match action {
        Action::Compute { registers, .. } | Action::Divide { registers, .. } => registers[1..].to_vec(),
        Action::Load(access) => vec![access.base],
        Action::Store(access) => [&access.values[..], &[access.base]].concat(),
        &Action::Atomic { ref access, expected, operand } => {
            [access.base, operand].into_iter().chain(expected).collect()
        }
        &Action::Barrier { vote: Some((_, own)) } => vec![own],
        &Action::Hint(address) => vec![address],
        Action::ReadClock(_) | Action::Branch { .. } | Action::Barrier { vote: None } => Vec::new(),
    };
    operands.into_iter().chain(guard.map(|(guard, _)| guard)).collect()
}

/// Keeps the instructions that `is_kept` says, and returns whether that dropped any.
fn keep(instructions: &mut Vec<Instruction>, is_kept: &[bool]) -> bool {
    // Where each instruction, or the next one that is kept, will be.
    let mut places = vec![0];
    is_kept.iter().for_each(|&is_kept| places.push(places[places.len() - 1] + usize::from(is_kept)));
    let mut fates = is_kept.iter();
    instructions.retain_mut(|instruction| {
        if let Action::Branch { target, .. } = &mut instruction.action {
            *target = places[*target];
        }
        fates.next() == Some(&true)
    });
    is_kept.contains(&false)
}

fn drop_unreachable(instructions: &mut Vec<Instruction>) -> bool {
    let (mut is_reached, mut waiting) = (vec![false; instructions.len()], vec![0]);
    while let Some(at) = waiting.pop() {
        if at < instructions.len() && !std::mem::replace(&mut is_reached[at], true) {
            waiting.extend(instructions[at].successors(at));
        }
    }
    keep(instructions, &is_reached)
}

/// Drops what only sets registers that nothing reads, and the jumps to the next instruction.
fn drop_idle(Kernel { instructions, registers, .. }: &mut Kernel) -> bool {
    let mut is_read = vec![false; *registers];
    instructions.iter().flat_map(read).for_each(|register| is_read[register] = true);
    let is_needed = |(at, Instruction { action, .. }): (usize, &Instruction)| match action {
        Action::Compute { .. } | Action::Load(Access { space: Some(Space::Param), .. }) => {
            written(action).iter().any(|&register| is_read[register])
        }
        &Action::Branch { target, .. } => target != at + 1,
        _ => true,
    };
    let is_kept: Vec<_> = instructions.iter().enumerate().map(is_needed).collect();
    keep(instructions, &is_kept)
}

/// Makes a constant of each register that only one instruction sets, from constants, and settles constant guards.
fn propagate(Kernel { instructions, presets, registers, .. }: &mut Kernel) -> bool {
    let (mut rows, mut writers) = (vec![Row([0; LANES]); *registers], vec![0; *registers]);
    instructions.iter().flat_map(|own| written(&own.action)).for_each(|&register| writers[register] += 1);
    let constant = |&(register, preset): &(Register, Preset)| {
        if let Preset::Constant(bits) = preset { Some((register, bits)) } else { None }
    };
    let mut known: HashMap<_, _> = presets.iter().filter_map(constant).collect();
    let settle = |instruction: &mut Instruction| {
        if let Some((bits, wanted)) = instruction.guard.and_then(|(guard, wanted)| Some((known.get(&guard)?, wanted))) {
            instruction.guard = None;
            return (bits & 1 == 1) == wanted;
        }
        let (None, Action::Compute { computation, registers }) = (instruction.guard, &instruction.action) else {
            return true;
        };
        let (to, from) = (registers[0], &registers[1..]);
        if writers[to] > 1 || !from.iter().all(|register| known.contains_key(register)) {
            return true;
        }
        from.iter().for_each(|register| rows[*register] = Row([known[register]; LANES]));
        computation(&mut rows, Mask::MAX);
        known.insert(to, rows[to].0[0]);
        presets.push((to, Preset::Constant(rows[to].0[0])));
        false
    };
    let is_kept: Vec<_> = instructions.iter_mut().map(settle).collect();
    keep(instructions, &is_kept)
}

pub(super) fn fold_constants(kernel: &mut Kernel) {
    while propagate(kernel) | drop_unreachable(&mut kernel.instructions) | drop_idle(kernel) {}
    // Filling in a constant that nothing reads would cost each launch time.
    let is_read: HashSet<_> = kernel.instructions.iter().flat_map(read).collect();
    kernel.presets.retain(|(register, _)| is_read.contains(register));
}
