//! The probes on one thread of the CPU.

use fearless_simd::Simd;

use super::{CriterionProbe, Fit, Gambles, NetworkProbe, Phase};
use crate::criterion::{Backup, Certain, Eeu, Entropic, Outcomes, Risk, Update, Utility, UtilityMonitor};
use crate::error::Result;
use crate::nn::WithVectors;
use crate::nn::{IsaOf, Network, Vectors};
use crate::num::WithIsa;
use crate::num::{Float, Pack, Precision, Real};

/// Each outcome's probability and worth, which are the same in all lanes.
struct Listed<'a, R: Real>(R::Isa, &'a [[R::Float; 2]]);

impl<R: Real> Outcomes<R> for Listed<'_, R> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.1.len()
    }
    #[inline(always)]
    fn probability(&self, index: usize) -> R::Float {
        self.1[index][0]
    }
    #[inline(always)]
    fn worth(&self, index: usize) -> R {
        R::splat(self.0, self.1[index][1])
    }
}

struct CriterionOnCpu<R: Real> {
    isa: R::Isa,
    gambles: Gambles,
    numbers: Vec<[R::Float; 2]>,
    /// Each vector's parameters, and its sums.
    vectors: Vec<(Risk<R>, R)>,
}

impl<R: Real> CriterionOnCpu<R> {
    fn boxed(isa: R::Isa, (gambles, lanes): (Gambles, usize)) -> Box<dyn CriterionProbe> {
        let mut vectors = vec![(Risk::zeros(isa), R::splat(isa, Default::default())); lanes / R::LANES];
        for (lane, risk) in Gambles::risks(lanes).iter().enumerate() {
            vectors[lane / R::LANES].0.set_lane(lane % R::LANES, risk);
        }
        Box::new(Self { isa, gambles, numbers: gambles.numbers(), vectors })
    }

    fn apply<C: Backup + Update>(&mut self) {
        let (isa, Gambles { precision, outcomes, .. }) = (self.isa, self.gambles);
        accelerated!(R, isa, {
            for (risk, result) in &mut self.vectors {
                let (mut monitor, mut sum) =
                    (UtilityMonitor::new(isa, precision, Utility::LINEAR), result.constant(0.0));
                for numbers in self.numbers.chunks_exact(self.gambles.length()) {
                    let gamble = Listed::<R>(isa, numbers);
                    let value = match outcomes {
                        Some(_) => C::backup(&gamble, risk, &mut monitor),
                        None => C::update(gamble.worth(0), &Certain(gamble.worth(1)), risk, &mut monitor),
                    };
                    sum = sum + precision.stored(value);
                }
                // A run pays for this watch too, so it must not be optimised away.
                let is_sound = monitor.largest.finite() & !monitor.vanished & !monitor.underflowed();
                *result = R::select(is_sound, sum, sum.constant(f64::INFINITY));
            }
        });
    }
}

impl<R: Real> CriterionProbe for CriterionOnCpu<R> {
    fn run(&mut self) -> Result<()> {
        if self.gambles.is_naive {
            self.apply::<Eeu>()
        } else {
            self.apply::<Entropic>()
        }
        Ok(())
    }

    fn sums(&self) -> Result<Vec<f64>> {
        Ok(self.vectors.iter().flat_map(|(_, sums)| (0..R::LANES).map(|lane| sums.lane(lane).to_f64())).collect())
    }
}

impl WithIsa for (Gambles, usize) {
    type Output = Box<dyn CriterionProbe>;

    fn in_vectors<S: Simd, const CHAINS: usize, const WIDE: usize>(self, simd: S) -> Self::Output {
        match self.0.precision {
            Precision::F64 => CriterionOnCpu::<Pack<S, S::f64s, CHAINS>>::boxed(simd, self),
            _ => CriterionOnCpu::<Pack<S, S::f32s, CHAINS>>::boxed(simd, self),
        }
    }

    fn in_scalars(self) -> Self::Output {
        match self.0.precision {
            Precision::F64 => CriterionOnCpu::<f64>::boxed((), self),
            _ => CriterionOnCpu::<f32>::boxed((), self),
        }
    }
}

struct NetworkOnCpu<'a, V: Vectors> {
    fit: &'a Fit,
    network: Network<'a, V>,
    states: Vec<u32>,
    outputs: Vec<f32>,
    gradient: Vec<f32>,
}

impl<V: Vectors> NetworkProbe for NetworkOnCpu<'_, V> {
    fn run(&mut self, phase: Phase) -> Result<()> {
        let Self { fit, network, states, outputs, gradient } = self;
        match phase {
            Phase::Forward => {
                network.forget_pass();
                *outputs = network.forward(states).flat_map(|row| row[..Fit::ACTIONS].iter().copied()).collect();
            }
            Phase::Backward => {
                let scale = 2.0 / fit.targets.len() as f32;
                for (row, targets) in network.forward(states).zip(fit.targets.chunks(Fit::ACTIONS)) {
                    row.iter_mut().zip(targets).for_each(|(output, target)| *output = (*output - target) * scale);
                }
                network.gradient(gradient);
            }
            Phase::Adam => network.descend(gradient),
        }
        Ok(())
    }

    fn result(&self, phase: Phase) -> Result<Vec<f32>> {
        Ok([&self.outputs, &self.gradient, &self.network.weights[..]][phase as usize].into())
    }

    fn replace(&mut self, phase: Phase, result: &[f32]) -> Result<()> {
        [&mut self.outputs, &mut self.gradient, &mut self.network.weights[..]][phase as usize].copy_from_slice(result);
        Ok(())
    }
}

impl<'a> WithVectors for &'a Fit {
    type Output = Box<dyn NetworkProbe + 'a>;

    fn with<V: Vectors>(self, isa: IsaOf<V>) -> Self::Output {
        let network = Network::<V>::new(isa, &self.shape, self.weights.clone(), Fit::LEARNING_RATE);
        let (states, gradient) = ((0..self.states as u32).collect(), vec![0.0; self.weights.len()]);
        Box::new(NetworkOnCpu { fit: self, network, states, outputs: Vec::new(), gradient })
    }
}
