//! [`LearnerModel::sample`] for a block, in as many phases as the model needs.

use super::block::Block;
use super::model::{LearnerModel, Transition};
use crate::num::{Aim, Float, Lanes, Word, Words, random};

type Model<'a, S> = Aim<S, &'a [u32]>;

/// The model's transitions, by their index.
pub(super) struct Transitions<'a, S: fearless_simd::Simd>(Model<'a, S>);

impl<'a, S: fearless_simd::Simd> Transitions<'a, S> {
    pub fn new<T: Float>(isa: S, model: &'a LearnerModel<T>) -> Self {
        Self(Aim::at(isa, bytemuck::cast_slice(&model.transitions)))
    }

    #[inline(always)]
    pub fn aim<L: Lanes>(&mut self, taken: Words<S>) {
        self.0.aim(taken.times(taken.constant(size_of::<Transition<L::Float>>() as u32 / 4)));
    }

    /// The `reward`, `next` and `slot` of those aimed at.
    #[inline(always)]
    pub fn load<L: Lanes<Isa = S>>(&self) -> (L, Words<S>, Words<S>) {
        let (words, after) = (self.0.word_columns(), size_of::<L::Float>() / 4);
        (L::from_words(words[0], words[1]), words[after], words[after + 1])
    }
}

pub(super) struct Sampler<'a, L: Lanes> {
    /// The random word that picks the outcome.
    pub luck: Words<L::Isa>,
    first_fork: Option<Model<'a, L::Isa>>,
    forks: Forks<'a, L>,
}

#[repr(u8)]
enum Forks<'a, L: Lanes> {
    Packed(Aim<L::Isa, &'a [L::Float]>),
    Apart { chances: Model<'a, L::Isa>, transitions: Transitions<'a, L::Isa> },
}

impl<'a, L: Lanes> Sampler<'a, L> {
    pub fn new(isa: L::Isa, model: &'a LearnerModel<L::Float>) -> Self {
        let forks = if model.packed.is_empty() {
            Forks::Apart { chances: Aim::at(isa, &model.chances), transitions: Transitions::new(isa, model) }
        } else {
            Forks::Packed(Aim::at(isa, model.packed.as_flattened()))
        };
        let first_fork = (!model.first_fork.is_empty()).then(|| Aim::at(isa, &model.first_fork[..]));
        Self { luck: Words::splat(isa, 0), first_fork, forks }
    }

    /// Begins to draw an outcome of `slot`. The [`middle_phases`] come next, and then [`land`](Self::land).
    #[inline(always)]
    pub fn take(&mut self, slot: Words<L::Isa>) {
        match &mut self.first_fork {
            Some(first_fork) => first_fork.aim(slot),
            None => self.aim_at_fork(slot),
        }
    }

    #[inline(always)]
    fn aim_at_fork(&mut self, fork: Words<L::Isa>) {
        match &mut self.forks {
            Forks::Packed(rows) => rows.aim(fork << 2),
            Forks::Apart { chances, .. } => chances.aim(fork),
        }
    }

    /// The reward and the next row.
    #[inline(always)]
    pub fn land(&self) -> (L, Words<L::Isa>) {
        match &self.forks {
            Forks::Packed(rows) => {
                let [chance, rows, first_reward, second_reward] = rows.columns::<L>(0);
                let (is_second, rows) = (self.luck.below(chance.low_words()), rows.low_words());
                let next = Words::select(is_second, rows >> 14, rows << 2) & (0xFFFF << 2);
                (L::select(L::mask(is_second), second_reward, first_reward), next)
            }
            Forks::Apart { transitions, .. } => {
                let (reward, next, _) = transitions.load();
                (reward, next)
            }
        }
    }
}

/// Picks a fork where a slot can have several, and its side where that is not packed with it.
#[inline(always)]
pub(super) fn middle_phases<L: Lanes>(blocks: &mut [Block<L>]) {
    for Block { sampler, .. } in &mut *blocks {
        let Some(first_fork) = &sampler.first_fork else { break };
        let [first, end, ..] = first_fork.word_columns();
        let (luck, count) = (sampler.luck, end.minus(first));
        sampler.luck = luck.times(count);
        sampler.aim_at_fork(first.plus(random::below(luck, count)));
    }
    for Block { sampler, .. } in blocks {
        let Forks::Apart { chances, transitions } = &mut sampler.forks else { break };
        transitions.aim::<L>((chances.places() << 1).plus_where(sampler.luck.below(chances.gather_words(0)), 1));
    }
}
