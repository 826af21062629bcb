//! Arrays that start on a cache line, so that no vector load straddles two.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct CacheLine([u8; 64]);

#[derive(Clone)]
pub(crate) struct Aligned<X> {
    lines: Vec<CacheLine>,
    len: usize,
    items: PhantomData<X>,
}

impl<X: Pod> Aligned<X> {
    pub fn zeros(len: usize) -> Self {
        let mut zeros = Self { lines: Vec::new(), len: 0, items: PhantomData };
        zeros.resize(len);
        zeros
    }

    /// Items that come into view hold zeros or what they held before.
    pub fn resize(&mut self, len: usize) {
        let lines = (len * size_of::<X>()).div_ceil(size_of::<CacheLine>());
        self.lines.resize(lines.max(self.lines.len()), CacheLine::zeroed());
        self.len = len;
    }
}

impl<X: Pod> Deref for Aligned<X> {
    type Target = [X];
    #[inline(always)]
    fn deref(&self) -> &[X] {
        // SAFETY: `resize` made room for `len` items, any bytes are a valid `X`, and none needs more alignment.
        unsafe { std::slice::from_raw_parts(self.lines.as_ptr().cast(), self.len) }
    }
}

impl<X: Pod> DerefMut for Aligned<X> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [X] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.lines.as_mut_ptr().cast(), self.len) }
    }
}
