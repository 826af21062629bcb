//! A run's parameters, in the form that the formulas use.

use crate::num::elementary::{exp, exp_parts, log};
use crate::num::{Float, Real, device_struct};

device_struct! {
    /// `T` is a number for one run, or a vector with a lane for each run.
    struct Risk<T> {
        /// The criterion's parameter: λ, κ, β, the level or the radius.
        parameter: T,
        /// 1/`parameter`, or 0 where the parameter is 0.
        inverse: T,
        alpha: T,
        /// 1 − α.
        keep: T,
        /// An entry's n-th update has the step size `first_alpha`/n^`decay`.
        first_alpha: T,
        decay: T,
        /// The truncated utility is exponential between −`reach` and `reach`.
        reach: T,
        /// The slope of the straight line that continues e^(λx) outside that range.
        slope: T,
        /// The smallest and the largest value of e^(λx) in that range.
        low: T,
        high: T,
    }
}

impl<T: Float> Risk<T> {
    /// `value_bound` is the largest |value| that the model allows: max |reward| / (1 − γ).
    pub fn new(parameter: f64, alpha: f64, value_bound: f64) -> Self {
        let (keep, alpha, reach) = (T::from_f64(1.0 - alpha), T::from_f64(alpha), T::from_f64(2.0 * value_bound));
        let risk = Self { alpha, keep, first_alpha: alpha, reach, ..Self::default() }.with_parameter(parameter);
        let (low, high) = accelerated!(T, (), {
            (exp(-risk.parameter.magnitude() * reach), exp(risk.parameter.magnitude() * reach))
        });
        Self { slope: risk.parameter * low, low, high, ..risk }
    }

    /// Sets the parameter, clamped or flushed to 0 so that it and its reciprocal are normal floating-point numbers.
    pub fn with_parameter(self, parameter: f64) -> Self {
        let largest = 1.0 / T::SMALLEST_NORMAL;
        let parameter = if parameter.abs() < T::SMALLEST_NORMAL { 0.0 } else { parameter.clamp(-largest, largest) };
        let inverse = T::from_f64(if parameter == 0.0 { 0.0 } else { 1.0 / parameter });
        Self { parameter: T::from_f64(parameter), inverse, ..self }
    }
}

/// Calls the macro `$work` with the names of the fields.
macro_rules! with_fields {
    ($work:ident) => {
        $work!(parameter inverse alpha keep first_alpha decay reach slope low high)
    };
}

impl<R: Real> Risk<R> {
    pub fn zeros(isa: R::Isa) -> Self {
        macro_rules! zeros {
            ($($field:ident)*) => { Self { $($field: R::splat(isa, Default::default())),* } };
        }
        with_fields!(zeros)
    }

    /// Joins narrower vectors field by field, as [`Real::joined`] does.
    #[inline(always)]
    pub fn joined<'a, Part: Real<Float = R::Float>>(isa: R::Isa, part: impl Fn(usize) -> &'a Risk<Part>) -> Self {
        macro_rules! joined {
            ($($field:ident)*) => {
                Self { $($field: R::joined(isa, #[inline(always)] |index| part(index).$field)),* }
            };
        }
        with_fields!(joined)
    }

    /// Sets the step size for an entry's `count`-th update.
    #[inline(always)]
    pub fn decay_step(&mut self, count: R) {
        let (scale, rest) = exp_parts(-self.decay * log(count));
        self.alpha = self.first_alpha * scale.fma(rest, scale);
        self.keep = count.constant(1.0) - self.alpha;
    }

    pub fn lane(&self, lane: usize) -> Risk<R::Float> {
        macro_rules! lane {
            ($($field:ident)*) => { Risk { $($field: self.$field.lane(lane)),* } };
        }
        with_fields!(lane)
    }

    pub fn set_lane(&mut self, lane: usize, run: &Risk<R::Float>) {
        macro_rules! copy {
            ($($field:ident)*) => {{ $(self.$field.set_lane(lane, run.$field);)* }};
        }
        with_fields!(copy);
    }

    /// The lanes whose parameter is 0. That is risk-neutral for every parameter except the level.
    #[inline(always)]
    pub fn is_neutral(&self) -> R::Mask {
        self.parameter.equals(self.parameter.constant(0.0))
    }
}
