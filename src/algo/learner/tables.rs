//! The Q tables of a block's lanes, and the loads and stores that reach into all of them at once.

use super::model::{LearnerModel, ROW};
use crate::num::{Aligned, Float, Real};

/// One table after the other, aligned so that no row straddles two cache lines.
#[repr(C, align(64))]
pub(super) struct Tables<T, const N: usize> {
    /// Where each lane's table starts.
    firsts: [u32; N],
    /// The entries that are being read or written.
    places: [u32; N],
    entries: Aligned<T>,
    slots: usize,
    /// The most actions in a row.
    longest: usize,
}

/// Element `lane` of `indices`, by a load of its own. Left to itself, the compiler would extract it from a register or
/// build a gather instruction, and either is slower.
#[inline(always)]
pub(super) fn index<const N: usize>(indices: &[u32; N], lane: usize) -> usize {
    // SAFETY: a reference is valid to read.
    unsafe { std::ptr::read_volatile(&indices[lane]) as usize }
}

impl<T: Float, const N: usize> Tables<T, N> {
    pub fn new(model: &LearnerModel<T>) -> Self {
        let slots = model.blank.len();
        assert!(u32::try_from(N * slots).is_ok(), "a model this large is trained one run at a time");
        let longest = model.actions.iter().fold(0, |most, &count| most.max(count as usize));
        let entries = Aligned::zeros(N * slots + longest + ROW);
        Self { firsts: std::array::from_fn(|lane| (lane * slots) as u32), places: [0; N], entries, slots, longest }
    }

    #[inline(always)]
    pub fn of(&self, lane: usize) -> &[T] {
        &self.entries[lane * self.slots..][..self.slots]
    }

    pub fn of_mut(&mut self, lane: usize) -> &mut [T] {
        &mut self.entries[lane * self.slots..][..self.slots]
    }

    /// Points at each lane's slot, for the next read or write. That should come a phase later, since a scalar load
    /// stalls on a vector that was only just stored.
    #[inline(always)]
    pub fn aim(&mut self, slots: &[u32; N]) {
        // Clamping a whole vector costs far less than a bounds check in each lane, and changes no valid slot.
        let last = self.slots as u32 - 1;
        for lane in 0..N {
            self.places[lane] = self.firsts[lane] + slots[lane].min(last);
        }
    }

    /// Moves each lane's aim on by its offset.
    #[inline(always)]
    pub fn aim_further(&mut self, offsets: &[u32; N]) {
        let last = self.slots as u32 - 1;
        for lane in 0..N {
            self.places[lane] = self.places[lane].wrapping_add(offsets[lane]).min(self.firsts[lane] + last);
        }
    }

    /// The rows aimed at, by action from the `first` on. Past the end of a row come the entries of the next.
    #[inline(always)]
    pub fn columns_from<R: Real<Float = T>>(&self, isa: R::Isa, first: usize) -> [R; ROW] {
        let first = self.entries[first.min(self.longest)..].as_ptr();
        R::columns(
            isa,
            #[inline(always)]
            // SAFETY: `aim` keeps places inside the tables, which have more than a long row to spare after them.
            |lane| unsafe { *first.add(index(&self.places, lane)).cast() },
        )
    }

    #[inline(always)]
    pub fn gather(&self, values: &mut [T; N]) {
        let first = self.entries.as_ptr();
        for (lane, value) in values.iter_mut().enumerate() {
            // SAFETY: `aim` keeps places inside the tables.
            *value = unsafe { *first.add(index(&self.places, lane)) };
        }
    }

    #[inline(always)]
    pub fn scatter(&mut self, values: &[T; N]) {
        let first = self.entries.as_mut_ptr();
        for (lane, &value) in values.iter().enumerate() {
            // SAFETY: `aim` keeps places inside the tables.
            unsafe { *first.add(index(&self.places, lane)) = value };
        }
    }
}
