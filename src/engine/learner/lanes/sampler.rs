//! [`LearnerModel::sample`] for a block. Each dependent load is a phase of its own.

use crate::engine::learner::model::{LearnerModel, Transition};
use crate::num::{Float, Integer, LaneAddresses, Lanes, U32Lanes, random};

type Array<'a, S> = LaneAddresses<S, &'a [u32]>;

/// The model's transitions, by their index.
pub(super) struct Transitions<'a, S: fearless_simd::Simd>(Array<'a, S>);

impl<'a, S: fearless_simd::Simd> Transitions<'a, S> {
    pub fn new<T: Float>(isa: S, model: &'a LearnerModel<T>) -> Self {
        Self(LaneAddresses::at(isa, bytemuck::cast_slice(&model.transitions)))
    }

    #[inline(always)]
    pub fn point_at<L: Lanes>(&mut self, taken: U32Lanes<S>) {
        self.0.point_at(taken.times(taken.constant(size_of::<Transition<L::Float>>() as u32 / 4)));
    }

    /// The `reward`, `next` and `slot` of the transitions that it points at.
    #[inline(always)]
    pub fn load<L: Lanes<Isa = S>>(&self) -> (L, U32Lanes<S>, U32Lanes<S>) {
        let (words, after) = (self.0.word_columns(), size_of::<L::Float>() / 4);
        (L::from_words(words[0], words[1]), words[after], words[after + 1])
    }
}

pub(super) struct Sampler<'a, L: Lanes> {
    /// The random word that picks the outcome.
    pub outcome_word: U32Lanes<L::Isa>,
    first_bucket: Option<Array<'a, L::Isa>>,
    buckets: Buckets<'a, L>,
}

#[repr(u8)]
enum Buckets<'a, L: Lanes> {
    Packed(LaneAddresses<L::Isa, &'a [L::Float]>),
    Apart { chances: Array<'a, L::Isa>, transitions: Transitions<'a, L::Isa> },
}

impl<'a, L: Lanes> Sampler<'a, L> {
    pub fn new(isa: L::Isa, model: &'a LearnerModel<L::Float>) -> Self {
        let buckets = if model.packed.is_empty() {
            Buckets::Apart {
                chances: LaneAddresses::at(isa, &model.chances),
                transitions: Transitions::new(isa, model),
            }
        } else {
            Buckets::Packed(LaneAddresses::at(isa, model.packed.as_flattened()))
        };
        let first_bucket = (!model.first_bucket.is_empty()).then(|| LaneAddresses::at(isa, &model.first_bucket[..]));
        Self { outcome_word: U32Lanes::splat(isa, 0), first_bucket, buckets }
    }

    /// Begins to draw an outcome of `slot`. The methods below complete that, in their order.
    #[inline(always)]
    pub fn begin(&mut self, slot: U32Lanes<L::Isa>) {
        match &mut self.first_bucket {
            Some(first_bucket) => first_bucket.point_at(slot),
            None => self.point_at_bucket(slot),
        }
    }

    #[inline(always)]
    fn point_at_bucket(&mut self, bucket: U32Lanes<L::Isa>) {
        match &mut self.buckets {
            Buckets::Packed(rows) => rows.point_at(bucket << 2),
            Buckets::Apart { chances, .. } => chances.point_at(bucket),
        }
    }

    #[inline(always)]
    pub fn has_several_buckets(&self) -> bool {
        self.first_bucket.is_some()
    }

    /// Needed only if a slot can have several buckets.
    #[inline(always)]
    pub fn pick_bucket(&mut self) {
        let Some(first_bucket) = &self.first_bucket else { return };
        let [first, end, ..] = first_bucket.word_columns();
        let (word, count) = (self.outcome_word, end.minus(first));
        self.outcome_word = word.times(count);
        self.point_at_bucket(first.plus(random::below(word, count)));
    }

    #[inline(always)]
    pub fn is_packed(&self) -> bool {
        matches!(self.buckets, Buckets::Packed(_))
    }

    /// Needed only if a bucket is not packed together with its two sides.
    #[inline(always)]
    pub fn pick_side(&mut self) {
        let Buckets::Apart { chances, transitions } = &mut self.buckets else { return };
        let is_second = self.outcome_word.below(chances.gather_words(0));
        transitions.point_at::<L>((chances.indices() << 1).plus_where(is_second, 1));
    }

    /// The reward and the next row.
    #[inline(always)]
    pub fn outcome(&self) -> (L, U32Lanes<L::Isa>) {
        match &self.buckets {
            Buckets::Packed(rows) => {
                let [chance, rows, first_reward, second_reward] = rows.columns::<L>(0);
                let (is_second, rows) = (self.outcome_word.below(chance.low_words()), rows.low_words());
                let next = U32Lanes::select(is_second, rows >> 14, rows << 2) & (0xFFFF << 2);
                (L::select(L::mask(is_second), second_reward, first_reward), next)
            }
            Buckets::Apart { transitions, .. } => {
                let (reward, next, _) = transitions.load();
                (reward, next)
            }
        }
    }
}
