//! Works out what depends only on constants before a kernel runs, as the driver's compiler does.
//!
//! The host fixes some words of a kernel as it loads it. Without this, the tests of those words would count as work.

use std::collections::HashMap;

use super::{Action, Kernel, LANES, Mask, Preset, Register, Row};

fn written(action: &Action) -> &[Register] {
    match action {
        Action::Compute { registers, .. } => &registers[..1],
        Action::Load(access) | Action::Atomic { access, .. } => &access.values,
        Action::Divide { result: to, .. } | Action::ReadClock(to) | Action::Barrier { vote: Some((to, _)) } => {
            std::slice::from_ref(to)
        }
        Action::Store(_) | Action::Branch { .. } | Action::Barrier { vote: None } => &[],
    }
}

/// Makes a constant of each register that only one instruction sets, from constants. Then drops those instructions, and
/// the ones that a constant guard rules out.
pub(super) fn fold_constants(kernel: &mut Kernel) {
    let Kernel { instructions, presets, registers, .. } = kernel;
    let (mut rows, mut writers) = (vec![Row([0; LANES]); *registers], vec![0; *registers]);
    instructions.iter().flat_map(|own| written(&own.action)).for_each(|&register| writers[register] += 1);
    let constant = |&(register, preset): &(Register, Preset)| {
        if let Preset::Constant(bits) = preset { Some((register, bits)) } else { None }
    };
    let (mut known, mut is_kept): (HashMap<_, _>, _) =
        (presets.iter().filter_map(constant).collect(), vec![true; instructions.len()]);

    for (instruction, is_kept) in instructions.iter_mut().zip(&mut is_kept) {
        if let Some((bits, wanted)) = instruction.guard.and_then(|(guard, wanted)| Some((known.get(&guard)?, wanted))) {
            (*is_kept, instruction.guard) = ((bits & 1 == 1) == wanted, None);
        } else if let (None, Action::Compute { computation, registers }) = (instruction.guard, &instruction.action)
            && let [to, ref from @ ..] = registers[..]
            && writers[to] == 1
            && from.iter().all(|register| known.contains_key(register))
        {
            from.iter().for_each(|register| rows[*register] = Row([known[register]; LANES]));
            computation(&mut rows, Mask::MAX);
            known.insert(to, rows[to].0[0]);
            presets.push((to, Preset::Constant(rows[to].0[0])));
            *is_kept = false;
        }
    }

    // Where each instruction, or the next one that is kept, is now.
    let mut places = vec![0];
    is_kept.iter().for_each(|&is_kept| places.push(places[places.len() - 1] + usize::from(is_kept)));
    let mut is_kept = is_kept.into_iter();
    instructions.retain_mut(|instruction| {
        if let Action::Branch { target, .. } = &mut instruction.action {
            *target = places[*target];
        }
        is_kept.next() == Some(true)
    });
}
