//! Loads and stores that reach a different index of one array in each lane.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase};

use super::{Aligned, Lanes, Singles, U32Lanes};

/// A load takes up to this many items from its index on, so an array has to have them after its last index.
const SPAN: usize = 4;

/// An array, and an index into it for each lane.
///
/// Indices have to be in range, which a debug build asserts. A release build clamps them, a whole vector at once, so that
/// a wrong one cannot be unsafe and no lane needs its own bounds check. Set them a phase before the load or store, because
/// a scalar load stalls on a vector that was only just stored.
#[repr(C)]
pub(crate) struct LaneAddresses<S: Simd, Items> {
    indices: U32Lanes<S>,
    last: u32,
    /// How far past an index a load may start.
    reach: usize,
    /// A slice or an [`Aligned`], which never shrinks.
    items: Items,
}

impl<'a, S: Simd, X: Pod> LaneAddresses<S, &'a [X]> {
    pub fn at(isa: S, items: &'a [X]) -> Self {
        Self { indices: U32Lanes::splat(isa, 0), last: last_index(items.len(), 0), reach: 0, items }
    }
}

impl<S: Simd, X: Pod> LaneAddresses<S, Aligned<X>> {
    /// With so many `indices`, and room for loads that start up to `reach` after them.
    pub fn at_zeros(isa: S, indices: usize, reach: usize) -> Self {
        let items = Aligned::zeros(indices + reach + SPAN);
        Self { indices: U32Lanes::splat(isa, 0), last: last_index(items.len(), reach), reach, items }
    }

    /// Makes sure of so many `indices`.
    #[inline(always)]
    pub fn grow(&mut self, indices: usize) {
        if indices > self.last as usize {
            self.items.resize(indices + self.reach + SPAN);
            self.last = last_index(self.items.len(), self.reach);
        }
    }

    /// Sets each lane's item to `value(lane)`.
    #[inline(always)]
    pub fn scatter(&mut self, value: impl Fn(usize) -> X) {
        let first = self.items.as_mut_ptr();
        for lane in 0..U32Lanes::<S>::LANES {
            // SAFETY: no index is past the `last`.
            unsafe { *first.add(self.index(lane)) = value(lane) };
        }
    }
}

fn last_index(items: usize, reach: usize) -> u32 {
    items.checked_sub(reach + SPAN).and_then(|last| last.try_into().ok()).expect("an array has from 1 to 2³² indices")
}

impl<S: Simd, X: Pod, Items: Deref<Target = [X]>> LaneAddresses<S, Items> {
    #[inline(always)]
    pub fn point_at(&mut self, indices: U32Lanes<S>) {
        debug_assert!(indices.largest() <= self.last, "an index is past the end of its array");
        self.indices = indices.at_most(self.last);
    }

    #[inline(always)]
    pub fn indices(&self) -> U32Lanes<S> {
        self.indices
    }

    /// One lane's index, by a load of its own. Left to itself, the compiler would extract it from a register or build a gather
    /// instruction, and either is slower.
    #[inline(always)]
    fn index(&self, lane: usize) -> usize {
        // SAFETY: a reference is valid to read.
        unsafe { std::ptr::read_volatile(&self.indices.0.as_slice()[lane]) as usize }
    }

    /// Reads what lies `offset` items after a lane's index.
    #[inline(always)]
    fn reader<Y: Pod>(&self, offset: usize) -> impl Fn(usize) -> Y {
        const { assert!(size_of::<Y>() <= SPAN * size_of::<X>()) };
        debug_assert!(offset <= self.reach);
        let first = self.items.as_ptr().wrapping_add(offset.min(self.reach));
        #[inline(always)]
        // SAFETY: no index is past the `last`, after which come `reach` and `SPAN` items.
        move |lane| unsafe { first.add(self.index(lane)).cast::<Y>().read_unaligned() }
    }

    #[inline(always)]
    fn items_at<Y: Pod>(&self, offset: usize) -> [Y; 16] {
        let (mut items, read) = ([Y::zeroed(); 16], self.reader(offset));
        for lane in 0..U32Lanes::<S>::LANES {
            items[lane] = read(lane);
        }
        items
    }

    #[inline(always)]
    pub fn gather<L: Lanes<Isa = S, Float = X>>(&self) -> L {
        L::load(self.indices.isa(), &self.items_at(0))
    }

    #[inline(always)]
    pub fn gather_words(&self, offset: usize) -> U32Lanes<S> {
        U32Lanes::load(self.indices.isa(), &self.items_at(offset))
    }

    /// The four items from `offset` after each index on.
    #[inline(always)]
    pub fn columns<L: Lanes<Isa = S>>(&self, offset: usize) -> [L; 4] {
        L::columns(self.indices.isa(), self.reader(offset))
    }

    #[inline(always)]
    pub fn word_columns(&self) -> [U32Lanes<S>; 4] {
        let [a, b, c, d] = self.columns::<Singles<S>>(0);
        [a.low_words(), b.low_words(), c.low_words(), d.low_words()]
    }
}

impl<S: Simd, X, Items: Deref<Target = [X]>> Deref for LaneAddresses<S, Items> {
    type Target = [X];
    #[inline(always)]
    fn deref(&self) -> &[X] {
        &self.items
    }
}

impl<S: Simd, X: Pod> DerefMut for LaneAddresses<S, Aligned<X>> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [X] {
        &mut self.items
    }
}
