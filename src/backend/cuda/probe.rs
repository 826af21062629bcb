//! The host's side of `kernels/probe.cuh`.

use super::device::{Array, Device, Held, thread_for_each};
use super::network::{CNN_THREADS, NetLaunch, block_for_each};
use super::ptx::Variant;
use super::{Cuda, slices};
use crate::backend::probe::{CriterionProbe, Fit, Gambles, NetworkProbe, Phase};
use crate::criterion::Risk;
use crate::error::Result;
use crate::nn::{BETA_1, BETA_2};
use crate::num::{Float, Pointer, Precision, device_struct};

device_struct! {
    struct CriterionProbeLaunch<T> {
        gambles: Pointer<T>,
        /// By lane.
        risks: Pointer<Risk<T>>,
        sums: Pointer<T>,
        lanes: u64,
        count: u32,
        outcomes: u32,
        is_update: u32,
        rule: u32,
    }
}

device_struct! {
    struct NetworkProbeLaunch<T> {
        net: NetLaunch<T>,
        targets: Pointer<T>,
        /// Those of the first copy.
        outputs: Pointer<T>,
        /// By copy.
        gradients: Pointer<T>,
        rate: f64,
        /// Adam's β₁ᵗ and β₂ᵗ.
        decayed_1: f64,
        decayed_2: f64,
        phase: u64,
    }
}

struct CriterionOnGpu<'a, T> {
    held: Held<'a>,
    launch: CriterionProbeLaunch<T>,
    sums: Array<T>,
}

impl<'a, T: Float> CriterionOnGpu<'a, T> {
    fn boxed(device: &'a Device, gambles: Gambles, lanes: usize) -> Result<Box<dyn CriterionProbe + 'a>> {
        let (mut held, sums) = (Held::on(device), device.zeros(lanes)?);
        let launch = CriterionProbeLaunch {
            gambles: held.upload(gambles.numbers::<T>().as_flattened())?,
            risks: held.upload(&Gambles::risks(lanes))?,
            sums: sums.pointer,
            lanes: lanes as u64,
            count: Gambles::COUNT as u32,
            outcomes: gambles.length() as u32,
            is_update: gambles.outcomes.is_none().into(),
            rule: slices::rule(gambles.criterion(), gambles.precision),
        };
        Ok(Box::new(Self { held, launch, sums }))
    }
}

impl<T: Float> CriterionProbe for CriterionOnGpu<'_, T> {
    fn run(&mut self) -> Result<()> {
        let kernel =
            Variant { kernel: format!("probe_criterion_{}", T::NAME), fixed: vec![("rule", self.launch.rule)] };
        let shape = thread_for_each(self.launch.lanes as usize);
        // SAFETY: the kernel takes a `CriterionProbeLaunch`, whose arrays live as long as `self`.
        unsafe { self.held.0.launch(&kernel, shape, self.launch) }?;
        self.held.0.wait()
    }

    fn sums(&self) -> Result<Vec<f64>> {
        Ok(self.held.0.download(&self.sums, 0..self.launch.lanes as usize)?.into_iter().map(T::to_f64).collect())
    }
}

struct NetworkOnGpu<'a> {
    held: Held<'a>,
    launch: NetworkProbeLaunch<f32>,
    copies: u32,
    /// By phase: the array that starts with the first copy's result, and the length of that.
    results: [(Array<f32>, usize); 3],
}

impl NetworkProbe for NetworkOnGpu<'_> {
    fn run(&mut self, phase: Phase) -> Result<()> {
        self.launch.phase = phase as u64;
        if phase == Phase::Adam {
            self.launch.decayed_1 *= BETA_1;
            self.launch.decayed_2 *= BETA_2;
        }
        // SAFETY: the kernel takes a `NetworkProbeLaunch`, whose arrays were sized for the copies and live as long as `self`.
        unsafe {
            self.held.0.launch(&"probe_network".into(), block_for_each(self.copies, CNN_THREADS, 0), self.launch)
        }?;
        self.held.0.wait()
    }

    fn result(&self, phase: Phase) -> Result<Vec<f32>> {
        let (array, len) = &self.results[phase as usize];
        self.held.0.download(array, 0..*len)
    }

    fn replace(&mut self, phase: Phase, result: &[f32]) -> Result<()> {
        self.held.0.write(result, &mut self.results[phase as usize].0, 0)
    }
}

impl Cuda {
    /// Those of its GPU.
    pub fn multiprocessors(&self) -> usize {
        self.device.multiprocessors
    }

    pub fn probe_criterion(&self, gambles: Gambles, lanes: usize) -> Result<Box<dyn CriterionProbe + '_>> {
        match gambles.precision {
            Precision::F64 => CriterionOnGpu::<f64>::boxed(&self.device, gambles, lanes),
            _ => CriterionOnGpu::<f32>::boxed(&self.device, gambles, lanes),
        }
    }

    pub fn probe_network(&self, fit: &Fit, copies: usize) -> Result<Box<dyn NetworkProbe + '_>> {
        let (device, size) = (&self.device, fit.weights.len());
        let weights = device.upload_each((copies, size), &|_, own| own.copy_from_slice(&fit.weights))?;
        let (gradients, outputs) = (device.zeros(copies * size)?, device.zeros(fit.targets.len())?);
        let mut held = Held::on(device);
        let mut net = held.network(&fit.shape, fit.states, fit.states)?;
        // Each phase is a launch, and shared memory would not last from one to the next.
        held.place_workspaces(&mut net, copies)?;
        let launch = NetworkProbeLaunch {
            net: NetLaunch { weights: weights.pointer, moments: held.zeros(2 * copies * size)?, ..net },
            targets: held.upload(&fit.targets)?,
            outputs: outputs.pointer,
            gradients: gradients.pointer,
            rate: Fit::LEARNING_RATE,
            decayed_1: 1.0,
            decayed_2: 1.0,
            phase: 0,
        };
        let results = [(outputs, fit.targets.len()), (gradients, size), (weights, size)];
        Ok(Box::new(NetworkOnGpu { held, launch, copies: copies as u32, results }))
    }
}
