//! Loads and stores that reach a different place of one array in each lane.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase};

use super::{Aligned, Lanes, Singles, U32Lanes};

/// A load takes up to this many items from its place on, so an array has to have them after its last place.
const SPAN: usize = 4;

/// An array, and a place in it for each lane.
///
/// Aiming clamps the places, a whole vector at once, so that no lane needs a bounds check. It should come a phase
/// before the load or store, since a scalar load stalls on a vector that was only just stored.
#[repr(C)]
pub(crate) struct LaneAddresses<S: Simd, Items> {
    places: U32Lanes<S>,
    last: u32,
    /// How far past a place a load may start.
    reach: usize,
    /// A slice or an [`Aligned`], which never shrinks.
    items: Items,
}

impl<'a, S: Simd, X: Pod> LaneAddresses<S, &'a [X]> {
    pub fn at(isa: S, items: &'a [X]) -> Self {
        Self { places: U32Lanes::splat(isa, 0), last: last_place(items.len(), 0), reach: 0, items }
    }
}

impl<S: Simd, X: Pod> LaneAddresses<S, Aligned<X>> {
    /// With so many `places`, and room for loads that start up to `reach` after them.
    pub fn at_zeros(isa: S, places: usize, reach: usize) -> Self {
        let items = Aligned::zeros(places + reach + SPAN);
        Self { places: U32Lanes::splat(isa, 0), last: last_place(items.len(), reach), reach, items }
    }

    /// Makes sure of so many `places`.
    #[inline(always)]
    pub fn grow(&mut self, places: usize) {
        if places > self.last as usize {
            self.items.resize(places + self.reach + SPAN);
            self.last = last_place(self.items.len(), self.reach);
        }
    }

    /// Sets each lane's item to `value(lane)`.
    #[inline(always)]
    pub fn scatter(&mut self, value: impl Fn(usize) -> X) {
        let first = self.items.as_mut_ptr();
        for lane in 0..U32Lanes::<S>::LANES {
            // SAFETY: no place is past the `last`.
            unsafe { *first.add(self.place(lane)) = value(lane) };
        }
    }
}

fn last_place(items: usize, reach: usize) -> u32 {
    items.checked_sub(reach + SPAN).and_then(|last| last.try_into().ok()).expect("an array has from 1 to 2³² places")
}

impl<S: Simd, X: Pod, Items: Deref<Target = [X]>> LaneAddresses<S, Items> {
    #[inline(always)]
    pub fn point_at(&mut self, places: U32Lanes<S>) {
        self.places = places.at_most(self.last);
    }

    #[inline(always)]
    pub fn places(&self) -> U32Lanes<S> {
        self.places
    }

    /// By a load of its own. Left to itself, the compiler would extract it from a register or build a gather
    /// instruction, and either is slower.
    #[inline(always)]
    fn place(&self, lane: usize) -> usize {
        // SAFETY: a reference is valid to read.
        unsafe { std::ptr::read_volatile(&self.places.0.as_slice()[lane]) as usize }
    }

    /// Reads what lies `offset` items after a lane's place.
    #[inline(always)]
    fn reader<Y: Pod>(&self, offset: usize) -> impl Fn(usize) -> Y {
        const { assert!(size_of::<Y>() <= SPAN * size_of::<X>()) };
        let first = self.items.as_ptr().wrapping_add(offset.min(self.reach));
        #[inline(always)]
        // SAFETY: no place is past the `last`, after which come `reach` and `SPAN` items.
        move |lane| unsafe { first.add(self.place(lane)).cast::<Y>().read_unaligned() }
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
        L::load(self.places.isa(), &self.items_at(0))
    }

    #[inline(always)]
    pub fn gather_words(&self, offset: usize) -> U32Lanes<S> {
        U32Lanes::load(self.places.isa(), &self.items_at(offset))
    }

    /// The four items from `offset` after each place on.
    #[inline(always)]
    pub fn columns<L: Lanes<Isa = S>>(&self, offset: usize) -> [L; 4] {
        L::columns(self.places.isa(), self.reader(offset))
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
