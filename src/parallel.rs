//! Sharing coarse work between threads.
//!
//! Each use of rayon's iterators compiles its whole scheduler again for that closure, which added up to a large part of
//! the build. These functions hide the closure behind a `dyn`, so that the scheduler is compiled once.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// `work` of each item, in order. Each is a task of its own, and should take at least some microseconds.
pub(crate) fn map<T: Send, U: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    map_erased(items.into_iter().collect(), &work)
}

fn map_erased<T: Send, U: Send>(items: Vec<T>, work: &(dyn Fn(T) -> U + Sync)) -> Vec<U> {
    const UNSHARED: &str = "only one task uses each slot";
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    for_each_index(slots.len(), &|index| {
        let (item, result) = &mut *slots[index].lock().expect(UNSHARED);
        *result = item.take().map(work);
    });
    slots.into_iter().map(|slot| slot.into_inner().expect(UNSHARED).1.expect("every task has run")).collect()
}

/// [`map`] for work that can fail. It returns the first error in the order of the items.
pub(crate) fn try_map<T: Send, U: Send, E: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    map(items, work).into_iter().collect()
}

/// [`map`] for many small items, which go to the threads so many at a time.
pub(crate) fn map_indices<U: Send>(count: usize, at_a_time: usize, work: impl Fn(usize) -> U + Sync) -> Vec<U> {
    let chunk = |first: usize| (first..count.min(first + at_a_time)).map(&work).collect::<Vec<_>>();
    let mut all = Vec::with_capacity(count);
    map((0..count).step_by(at_a_time), chunk).iter_mut().for_each(|chunk| all.append(chunk));
    all
}

#[inline(never)]
fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().with_max_len(1).for_each(work);
}

/// Does two things at once.
pub(crate) fn join<A: Send, B: Send>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B + Send) -> (A, B) {
    #[inline(never)]
    fn join_erased(first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
        rayon::join(first, second);
    }
    let (mut first, mut second, mut a, mut b) = (Some(first), Some(second), None, None);
    join_erased(&mut || a = first.take().map(|work| work()), &mut || b = second.take().map(|work| work()));
    a.zip(b).expect("both have run")
}

/// Takes a lock, even after a thread has panicked with it. That panic reaches the caller in its own way.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
