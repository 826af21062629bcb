//! Where to cut off the backward induction of `erm` when there is no horizon.
//!
//! Step t of the induction uses λ·γᵗ, which tends to 0. The steps from some depth T on form the *tail*, which is solved
//! as a discounted problem at a single λ. A *neutral* tail uses 0, and a *nested* tail uses λ·γᵀ. The true λ of every
//! step in the tail lies between those, so the two results bracket the true value. Where episodes are short, they agree
//! at a small T. Otherwise T is made so large that the neutral tail is sure to be close enough.

use crate::num::elementary::log;

/// λ·γ^`step`. It uses repeated squaring, which gives the same bits on every platform.
pub(crate) fn lambda_at(mut lambda: f64, mut gamma: f64, mut step: u32) -> f64 {
    while step > 0 {
        (lambda, gamma, step) = (if step % 2 == 1 { lambda * gamma } else { lambda }, gamma * gamma, step / 2);
    }
    lambda
}

/// The number of steps after which a neutral tail is sure to be close enough.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Depth(pub u32);

impl Depth {
    /// The depth for an `allowed` error, where no |reward| exceeds `reward_bound`.
    ///
    /// The return from step T on has γᵀ times the range of the whole return. The tail's error is at most that range,
    /// and by Hoeffding's lemma at most |λ|/8 times its square.
    pub fn new(lambda: f64, gamma: f64, reward_bound: f64, allowed: f64) -> Self {
        let log = |x: f64| log(x.max(1e-300));
        let log_range = log(2.0) + log(reward_bound) - log(1.0 - gamma);
        let by_hoeffding = (log(8.0 * allowed) - log(lambda.abs())) / 2.0 - log_range;
        let log_discount = (log(allowed) - log_range).max(by_hoeffding);
        Self((log_discount / log(gamma)).ceil().max(1.0) as u32)
    }

    /// The smaller depths to try first, in rising order. Together they cost a small part of the full depth.
    pub fn trials(self) -> impl Iterator<Item = u32> {
        (2..14).map(|power| 2 << (2 * power)).take_while(move |steps| *steps < self.0 / 16)
    }
}
