//! The host's side of `kernels/engine/planner.cuh`.

mod layout;

use cudarc::driver::LaunchConfig;
pub(super) use layout::PLANNER_THREADS;
use layout::{Layout, Sizes, WIDE_THREADS};

use super::Batch;
use super::device::{Array, Device, Held, Scattered};
use super::findings::{Findings, FindingsLaunch};
use super::ptx::Variant;
use super::slices::{self, Slice, Slices, Turn};
use super::tuning::Layouts;
use crate::engine::Solution;
use crate::engine::planner::{FinishedRun, PlannerModel, PlannerRun, Sweeps, few_ulps};
use crate::engine::{CurvePoint, Span};
use crate::error::Result;
use crate::model::Outcome;
use crate::num::{Float, Pointer, device_struct};
use crate::policy::ActionChange;

/// The runs whose tables are interleaved.
const GROUP: usize = 32;
/// About the most launches of that layout between two looks at the runs.
const WIDE_LAUNCHES: u32 = 256;
/// The numbers that hold what one thread did in a sweep.
pub(super) const SWEEP_STATS_LENGTH: usize = 6;

device_struct! {
    /// An outcome. One that ends the episode leads to an extra place, whose value stays 0.
    struct Term<T> {
        probability: T,
        reward: T,
        next: u32,
        /// The outcomes of its action, so that a sweep finds the next action's with no other load.
        count: u32,
    }
}

impl<T: Float> Term<T> {
    /// Those of one action. The end of the episode is known as `end`.
    pub fn of(outcomes: &[Outcome<T>], end: usize) -> impl Iterator<Item = Self> {
        outcomes.iter().map(move |&Outcome { probability, reward, next }| Self {
            probability,
            reward,
            next: next.unwrap_or(end as u32),
            count: outcomes.len() as u32,
        })
    }
}

device_struct! {
    struct PlannerLaunch<T> {
        slice: Slice<T>,
        runs: Pointer<PlannerRun<T>>,
        /// By group of runs, then by place or by pair, and then by run.
        v: Pointer<T>,
        q: Pointer<T>,
        /// Null unless the runs choose as they go.
        policy: Pointer<T>,
        /// How far the last sweep moved V, if the runs extrapolate. A synchronous sweep also leaves its new V here. It is
        /// null for all others.
        moves: Pointer<T>,
        /// Wide: what each thread has done in this sweep.
        parts: Pointer<T>,
        stage_bounds: Pointer<u32>,
        /// By place.
        first_pair: Pointer<u32>,
        first_term: Pointer<u32>,
        terms: Pointer<Term<T>>,
        /// With a horizon: the place and the action at each step of the model's measure, and how long each run keeps to it.
        route: Pointer<u32>,
        route_steps: Pointer<u32>,
        /// [`few_ulps`].
        slack: f64,
        route_length: u32,
        group: u32,
        places: u32,
        pairs: u32,
        is_synchronous: u32,
        evaluates: u32,
        extrapolates: u32,
        v_is_shared: u32,
        passes: u32,
        /// Wide: the pass to do, and the threads of each run.
        pass: u32,
        workers: u64,
    }
}

/// A batch of runs on a device.
pub(super) struct Planners<'a, T> {
    device: &'a Device,
    batch: &'a Batch<'a>,
    model: PlannerModel<T>,
    sizes: Sizes,
    /// A launch's argument, but for its slice and its layout.
    launch: PlannerLaunch<T>,
    runs: Array<PlannerRun<T>>,
    q: Array<T>,
    /// The bounds of one stage that has all the places, which is how a single worker takes them.
    one_stage: Pointer<u32>,
    _held: Held<'a>,
}

impl<'a, T: Float> Planners<'a, T> {
    pub fn new(device: &'a Device, batch: &'a Batch) -> Result<Self> {
        let (job, config, count) = (batch.job, batch.configs(), batch.runs.len());
        let model = PlannerModel::<T>::new(job);
        let (places, pairs, order) = (model.places(), job.mdp.pair_count(), &model.order);
        let sizes = Sizes {
            number: size_of::<T>(),
            places,
            stage: places.div_ceil(order.stages().count()) as u32,
            widest_stage: order.stages().map(|stage| stage.len()).max().unwrap_or(1) as u32,
            multiprocessors: device.multiprocessors as u32,
            shared_memory: device.shared_memory,
        };
        let runs = device.upload_each((count, 1), &|run, own| own[0] = PlannerRun::new(job, &model, &config[run]))?;

        let actions = model.first_term.windows(2).map(|ends| &model.terms()[ends[0] as usize..ends[1] as usize]);
        let terms: Vec<_> = actions.flat_map(|outcomes| Term::of(outcomes, places)).collect();
        let first_term: Vec<_> = model.first_pair.iter().map(|&pair| model.first_term[pair as usize]).collect();

        let route = job.mdp.routes().flatten().take_while(|_| job.kind.span == Span::Horizon && !batch.keeps_steps);
        let route: Vec<_> = route.map(|(state, action)| [model.place_of[state], action]).collect();
        let (route_length, measured) = (route.len() as u32, config.iter().take_while(|_| !route.is_empty()));
        let route_steps: Vec<_> = measured.map(|run| run.planner.horizon.min(route_length)).collect();

        // A small batch is one group, which leaves no column unused.
        let group = if count < GROUP * GROUP { count } else { GROUP };
        let (columns, mut held) = (count.next_multiple_of(group), Held::on(device));
        let mut by_place =
            |is_needed| if is_needed { held.zeros((places + 1) * columns) } else { Ok(Pointer::default()) };
        let evaluates = job.kind.algorithm.evaluates_policies();
        let extrapolates = job.kind.uses_aitken() || job.kind.span == Span::LongRun;
        let threads =
            sizes.wide_workers(1).map_or(0, |workers| (workers as usize * count).min(WIDE_THREADS as usize + count));
        let q = device.zeros(pairs * columns)?;
        let launch = PlannerLaunch {
            runs: runs.pointer,
            v: by_place(true)?,
            q: q.pointer,
            policy: by_place(batch.keeps_steps || evaluates)?,
            moves: by_place(extrapolates || order.is_synchronous)?,
            parts: held.zeros(SWEEP_STATS_LENGTH * threads)?,
            stage_bounds: held.upload(&order.bounds)?,
            first_pair: held.upload(&model.first_pair)?,
            first_term: held.upload(&first_term)?,
            terms: held.upload(&terms)?,
            route: held.upload(route.as_flattened())?,
            route_steps: held.upload(&route_steps)?,
            slack: few_ulps(job.kind.precision),
            route_length,
            group: group as u32,
            places: places as u32,
            pairs: pairs as u32,
            is_synchronous: order.is_synchronous.into(),
            evaluates: evaluates.into(),
            extrapolates: extrapolates.into(),
            passes: if order.is_synchronous { 2 } else { order.stages().count() as u32 },
            ..PlannerLaunch::default()
        };
        let one_stage = held.upload(&[0, places as u32])?;
        Ok(Self { device, batch, model, sizes, launch, runs, q, one_stage, _held: held })
    }

    fn variant(&self, suffix: &str) -> Variant {
        let PlannerLaunch { is_synchronous, evaluates, extrapolates, .. } = self.launch;
        let mut fixed = slices::fixed(self.batch);
        fixed.extend([("is_synchronous", is_synchronous), ("evaluates", evaluates), ("extrapolates", extrapolates)]);
        fixed.push(("is_long_run", (self.batch.job.kind.span == Span::LongRun).into()));
        Variant { kernel: format!("{}_{}{suffix}", self.batch.kernel(), T::NAME), fixed }
    }

    fn launch_blocks(&self, slice: Slice<T>, layout: Layout) -> Result<()> {
        let mut argument = PlannerLaunch { slice, v_is_shared: layout.v_is_shared.into(), ..self.launch };
        if layout.workers == 1 && !self.model.order.is_synchronous {
            (argument.stage_bounds, argument.passes) = (self.one_stage, 1);
        }
        let shape = LaunchConfig {
            grid_dim: (slice.places.div_ceil(layout.lanes), 1, 1),
            block_dim: (layout.lanes, layout.workers, 1),
            shared_mem_bytes: self.sizes.shared_bytes(layout) as u32,
        };
        // SAFETY: the planners take a `PlannerLaunch`, whose arrays were sized for the batch and live as long as `self`.
        unsafe { self.device.launch(&self.variant(""), shape, argument) }
    }

    /// Queues some whole sweeps. The host cannot see a run end meanwhile, so they are few.
    fn launch_wide(&self, slice: Slice<T>, workers: u32) -> Result<()> {
        let (variant, passes) = (self.variant("_wide"), self.launch.passes);
        (0..(WIDE_LAUNCHES / passes).clamp(1, 16)).flat_map(|_| 0..passes + 2).try_for_each(|pass| {
            let blocks = if pass == passes { slice.places } else { (workers * slice.places).div_ceil(PLANNER_THREADS) };
            let shape =
                LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (PLANNER_THREADS, 1, 1), shared_mem_bytes: 0 };
            let argument = PlannerLaunch { slice, pass, workers: workers.into(), ..self.launch };
            // SAFETY: as for `launch_blocks`.
            unsafe { self.device.launch(&variant, shape, argument) }
        })
    }

    /// Sweeps until all the runs have ended, and returns their curves.
    fn sweep(&self, take_policy: &mut dyn FnMut(usize, &[T])) -> Result<Vec<Vec<CurvePoint>>> {
        let Self { device, batch, ref sizes, .. } = *self;
        if sizes.wide_workers(batch.runs.len() as u32).is_none() {
            device.load(&self.variant(""))?;
        }
        let candidates = sizes.candidates();
        let name = |own: &Layout| {
            format!(
                "{} runs of {} threads, V {}",
                own.lanes,
                own.workers,
                if own.v_is_shared { "shared" } else { "global" }
            )
        };
        let key =
            format!("{}, 2^{} states in stages of 2^{}", self.variant(""), sizes.places.ilog2(), sizes.stage.ilog2());
        let layouts = (!candidates.is_empty()).then(|| Layouts { key, names: candidates.iter().map(name).collect() });
        let launch = |Turn { slice, running, layout }: Turn<T>| match (layout, sizes.wide_workers(slice.places)) {
            (Some(index), _) => self.launch_blocks(slice, candidates[index]),
            (None, Some(workers)) => self.launch_wide(slice, workers),
            (None, None) => self.launch_blocks(slice, sizes.spread(running)),
        };
        Slices { device, batch, known_as: &self.model.place_of, layouts, launch: &launch }.advance(take_policy)
    }

    /// Solves the runs, and fetches their tables.
    pub fn solutions(&self) -> Result<Vec<Solution>> {
        let Self { device, batch, ref model, .. } = *self;
        let config = batch.configs();
        // By run: its choices so far, its latest policy, and how many it has had.
        let mut histories = vec![(Vec::new(), Vec::new(), 0); config.len()];
        let curves = self.sweep(&mut |run, policy| {
            let (choices, latest, taken) = &mut histories[run];
            *taken += 1;
            for (place, &action) in
                policy.iter().enumerate().filter(|&(place, action)| latest.get(place) != Some(action))
            {
                let (step, state) = (config[run].planner.horizon - *taken, model.order.states[place]);
                choices.push(ActionChange { step, state, action: action.to_f64() as u32 });
            }
            policy.clone_into(latest);
        })?;

        let (runs, group, pairs) =
            (device.download(&self.runs, 0..config.len())?, self.launch.group as usize, self.launch.pairs as usize);
        let mut solved: Vec<_> = batch
            .each_curve(curves)
            .zip(histories)
            .map(|(curve, (choices, ..))| (Sweeps { curve, choices }, None))
            .collect();
        device.download_each(
            (&mut solved, pairs),
            &|part, q| {
                let firsts = part.map(|run| run / group * group * pairs + run % group).collect();
                device.read_scattered(&Scattered { array: &self.q, firsts, len: pairs, stride: group }, q)
            },
            &|index, (sweeps, solution), q| {
                let run = FinishedRun {
                    job: batch.job,
                    model,
                    config: &config[index],
                    run: &runs[index],
                    progress: batch.progress,
                };
                *solution = Some(run.solution(std::mem::take(sweeps), |pair| q[pair]));
            },
        )?;
        Ok(solved.into_iter().filter_map(|(_, solution)| solution).collect())
    }

    /// Solves the runs, leaves on the device what judging them needs, and returns their curves.
    pub fn add_to(&self, findings: &Findings) -> Result<Vec<Vec<CurvePoint>>> {
        let (curves, launch) =
            (self.sweep(&mut |_, _| {})?, FindingsLaunch { planner: self.launch, ..FindingsLaunch::default() });
        findings.take(self.batch, "planner", &self.model.place_of, launch).map(|()| curves)
    }
}
