//! A whole sweep: plan, solve, evaluate and store, one window at a time.

mod crew;
mod queue;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crew::{Helpers, Task};

use crate::backend::{Backend, Cpu, Cuda, Gpu, WIDE_RUNS_PER_THREAD};
use crate::error::{Error, Result, refuse};
use crate::parallel::locked;
use crate::plan::{Demand, Plan};
use crate::progress::Progress;
use crate::results::{self, Batch, Folder, Layout, Manifest, Reuse, Rows, Stored, Summary, Tables};
use crate::spec::{Settings, Spec};
use crate::table::Storage;

/// Tables are kept in memory only if the memory limit is this many times their size as CSV. Columns take up to 2.5
/// times as much as CSV, a caller's copy takes as much again, and most of the limit must be left for solving.
const MEMORY_PER_OUTPUT_BYTE: u64 = 16;

/// A sweep that has been checked and is ready to run.
pub struct Sweep {
    pub(crate) plan: Arc<Plan>,
    demand: Demand,
    cpu: Cpu,
    backend: Backend,
    /// The GPUs that have joined the CPU.
    helpers: Mutex<Helpers>,
    /// Why `auto` chose that backend.
    reason: Option<String>,
    /// It lacks the hashes of the inputs, which can take long to compute and which only a folder needs.
    manifest: Manifest,
    /// The runs that its folder already holds.
    done: u64,
    reused: Option<Stored>,
}

impl Sweep {
    /// Checks everything that can be checked, and picks the backend. It computes nothing and writes nothing.
    pub fn new(spec: Spec) -> Result<Self> {
        let plan = Plan::new(spec)?;
        let cpu = Cpu::new(&plan.options)?;
        let demand = plan.check(cpu.memory, WIDE_RUNS_PER_THREAD * cpu.threads as u64)?;
        let earlier = || {
            [&plan.options.out, &plan.options.reuse]
                .into_iter()
                .flatten()
                .find_map(|path| Manifest::arithmetic_in(path))
        };
        let (backend, reason) = Backend::choose(&plan.options, cpu, &demand, earlier)?;
        let manifest = Manifest::new(&plan, backend.describe(cpu));
        let begun =
            plan.options.out.as_ref().map(|out| Folder::inspect(out, &manifest.with_inputs(&plan))).transpose()?;
        let done = begun.flatten().map_or(0, |begun| begun.done);
        let reused =
            plan.options.reuse.as_ref().map(|path| Reuse::check(path, &manifest.with_inputs(&plan))).transpose()?;
        Ok(Self { plan: plan.into(), demand, cpu, backend, helpers: Mutex::default(), reason, manifest, done, reused })
    }

    /// Its manifest, with the hashes of its inputs.
    pub(crate) fn manifest(&self) -> Manifest {
        self.manifest.with_inputs(&self.plan)
    }

    /// The runs that its folder `out` already holds.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// Whether `folder` holds all of it, made on any backend. A folder that holds anything else is refused.
    pub fn is_in(&self, folder: &Path) -> Result<bool> {
        let manifest = Manifest { arithmetic: None, ..self.manifest() };
        Ok(Folder::inspect(folder, &manifest)?.is_some_and(|stored| stored.complete))
    }

    /// The names of the files that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = String> {
        self.plan.inputs().into_keys()
    }

    /// The number of its runs, or of those in its shard.
    pub fn runs(&self) -> u64 {
        self.plan.runs
    }

    /// Roughly the bytes of memory that it will take on the host. A GPU that joins the CPU adds to that.
    pub fn memory(&self) -> u64 {
        let (windows, lanes, transfers) = match &self.backend {
            Backend::Gpus(streams) => {
                (queue::most_windows(streams.len()), Cuda::LANES, streams.iter().map(Cuda::transfer_bytes).sum())
            }
            _ => (1, self.cpu.lanes(), 0),
        };
        let planned = self.plan.memory(self.cpu.memory, windows as u64, lanes, self.cpu.lanes());
        planned.saturating_add(transfers).min(self.cpu.memory)
    }

    /// Roughly the bytes in its tables.
    pub fn output_size(&self) -> u64 {
        self.demand.output
    }

    /// Whether [`Sweep::tables`] would stay well within its memory limit.
    pub fn fits_in_memory(&self) -> bool {
        self.demand.output <= self.cpu.memory / MEMORY_PER_OUTPUT_BYTE
    }

    /// What it starts on and, if that was left to the program, why.
    pub fn backend(&self) -> String {
        let reason = self.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        format!("{} ({}){reason}", self.manifest.backend, self.manifest.device)
    }

    /// The GPUs that have joined the CPU so far, under `auto`.
    pub fn helpers(&self) -> Vec<Gpu> {
        locked(&self.helpers).gpus.values().cloned().collect()
    }

    /// Adds the GPUs that have joined the CPU to `manifest`.
    fn credit(&self, manifest: &mut Manifest) {
        locked(&self.helpers).gpus.values().for_each(|gpu| manifest.credit(Cuda::NAME, &gpu.name));
    }

    /// What may not be as the user meant: combinations of algorithm and criterion that were left out, and states
    /// that look misspelt.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let left_out = self.plan.left_out.iter().map(|reason| format!("left out: {reason}"));
        left_out.chain(self.plan.files.iter().flat_map(|(file, _)| file.doubts.clone()))
    }

    /// How it understood each MDP file, in a line.
    pub fn outlines(&self) -> impl Iterator<Item = String> {
        self.plan.files.iter().map(|(file, [_, starts])| {
            file.outline(Some(&if starts.len() == 1 { starts.get(0).to_string() } else { "each of --start".into() }))
        })
    }

    /// Runs the sweep, and writes it to the folder `out` if that is set, carrying on from what that holds. Returns
    /// `None`, having done nothing, if it already holds all of it.
    ///
    /// ```
    /// use risksweep::{Progress, Spec, Stored, Sweep, Table};
    ///
    /// let (mut spec, folder) = (Spec::parse("size=5 lambda=-1:1:0.5 save=policy")?, tempfile::tempdir()?);
    /// spec.options.out = Some(folder.path().into());
    /// let summary = Sweep::new(spec)?.run(&Progress::default())?;
    /// println!("{}", summary.unwrap());
    ///
    /// let runs = Stored::open(&folder)?.table(Table::Runs)?;
    /// assert_eq!((runs.rows, runs.number("safe_steps", 0)), (5, Some(4.0)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(&self, progress: &Progress) -> Result<Option<Summary>> {
        if let Some(out) = &self.plan.options.out {
            return self.run_into(out, progress);
        } else if !self.plan.options.saved().is_empty() {
            refuse!("--save needs a folder to write to; add --out DIR");
        }
        let layout = Layout::of(&self.plan, None);
        self.in_pool(|| self.produce(&layout, layout.summary(), 0, progress, &mut |_| Ok(()))).map(Some)
    }

    /// Does what [`Sweep::run`] does, with `out` in place of the folder that its options name.
    pub fn run_into(&self, out: &Path, progress: &Progress) -> Result<Option<Summary>> {
        self.in_pool(|| {
            let layout = Layout::of(&self.plan, Some(self.manifest.storage()));
            let mut summary = layout.summary();
            let Some(mut folder) = Folder::resume(out, self.manifest(), layout.tables(), &mut summary)? else {
                return Ok(None);
            };
            folder.keep_inputs(&self.plan.provided)?;
            let done = folder.manifest.done;
            let summary = self.produce(&layout, summary, done, progress, &mut |batches| {
                self.credit(&mut folder.manifest);
                folder.add(batches)
            });
            // A failed write gets no checkpoint, because the tables may then end in the middle of a window.
            if let Err(Error::Interrupted | Error::Backend(_)) = summary {
                folder.checkpoint()?;
            }
            summary.and_then(|summary| folder.finish().map(|()| Some(summary)))
        })
    }

    /// Runs the sweep and returns its tables in memory, however large they are. It writes nothing, and ignores `out`.
    ///
    /// ```
    /// use risksweep::{Progress, Spec, Sweep, Table};
    ///
    /// let tables = Sweep::new(Spec::parse("size=5 lambda=-1,1 save=policy")?)?.tables(&Progress::default())?;
    /// assert_eq!(tables.table(Table::Runs)?.number("lambda", 1), Some(1.0));
    /// assert_eq!(tables.table(Table::Policy)?.rows, 2 * 24);
    /// # Ok::<(), risksweep::Error>(())
    /// ```
    pub fn tables(&self, progress: &Progress) -> Result<Tables> {
        let (layout, began) = (Layout::of(&self.plan, Some(Storage::Columns)), Instant::now());
        let mut tables = Tables::new(&layout, self.plan.clone(), self.manifest.clone());
        tables.summary =
            self.in_pool(|| self.produce(&layout, layout.summary(), 0, progress, &mut |own| tables.add(own)))?;
        self.credit(&mut tables.manifest);
        tables.manifest.seconds = began.elapsed().as_secs_f64();
        Ok(tables)
    }

    /// Solves or reuses each run after those that are `done`, and passes their rows, and the summary's, to `store`.
    fn produce(
        &self,
        layout: &Layout,
        mut summary: Summary,
        done: u64,
        progress: &Progress,
        store: &mut dyn FnMut(Vec<Batch>) -> Result<()>,
    ) -> Result<Summary> {
        let (index, mut reuse) = self.reused.clone().map(|stored| Reuse::open(stored, layout)).transpose()?.unzip();
        let reusable = |group: &Settings| index.as_ref().map_or(Vec::new(), |index| index.seeds(layout, group));
        progress.add(done);
        let task = Task {
            done,
            shows_policies: false,
            reusable: &reusable,
            finish: &|pieces, reused| layout.batches(pieces, reused),
        };
        self.carry_out(&task, progress, &mut |mut batches, reused| {
            for piece in reused {
                let (reuse, index) = reuse.as_mut().zip(index.as_ref()).expect("only --reuse offers stored runs");
                batches.push(reuse.batch(index, layout, piece)?);
                progress.add(piece.seeds.len() as u64);
            }
            batches.sort_by_key(|batch| batch.first_run);
            batches.extend(summary.add(&batches)?);
            store(batches)
        })?;
        summary.gpu_failures = Vec::from_iter(locked(&self.helpers).failures.clone());
        store(summary.finish()?).map(|()| summary)
    }

    /// Writes the sweep's one built-in environment as an MDP file, and returns its start state, which a file lacks.
    pub fn export(&self, out: impl std::io::Write) -> Result<usize> {
        let first = self.plan.first();
        if first.env.model().is_some()
            || first.start.is_some()
            || first.axes().any(|axis| axis.shapes_model() && self.plan.values(axis, &first).len() > 1)
        {
            refuse!("export takes one built-in environment, with one value for each of its flags and no --start");
        }
        let mdp = first.environment().describe();
        results::export(mdp.draft(), out).map_err(Error::writing("the exported model".as_ref()))?;
        Ok(mdp.draft().start().expect("a built-in environment has one start"))
    }

    /// Runs the sweep and returns each group whole. It writes nothing.
    pub fn collect(&self) -> Result<Vec<Rows>> {
        let mut all = Vec::<Rows>::new();
        self.for_each(&Progress::default(), |window| {
            for mut rows in window {
                match all.last_mut().filter(|last| Arc::ptr_eq(&last.settings, &rows.settings)) {
                    Some(last) => last.rows.append(&mut rows.rows),
                    None => all.push(rows),
                }
            }
            Ok(())
        })?;
        Ok(all)
    }

    /// Runs the sweep and hands over its rows in order, as many at a time as suit the memory. It neither reads nor
    /// writes results, and a group can come in several parts.
    ///
    /// ```
    /// use risksweep::{Progress, Spec, Sweep};
    ///
    /// let (sweep, mut steps) = (Sweep::new(Spec::parse("env=bandit algo=ql episodes=10 seeds=1000")?)?, 0);
    /// sweep.for_each(&Progress::default(), |window| {
    ///     steps += window.iter().flat_map(|part| &part.rows).filter_map(|row| row.solution.steps).sum::<u64>();
    ///     Ok(())
    /// })?;
    /// assert_eq!(steps, 10_000);
    /// # Ok::<(), risksweep::Error>(())
    /// ```
    pub fn for_each(&self, progress: &Progress, mut take: impl FnMut(Vec<Rows>) -> Result<()> + Send) -> Result<()> {
        let task = Task { done: 0, shows_policies: true, reusable: &|_| Vec::new(), finish: &|rows, _| Ok(rows) };
        self.in_pool(|| self.carry_out(&task, progress, &mut |rows, _| take(rows)))
    }

    pub(crate) fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        crate::with_threads(self.cpu.threads, work)
    }
}
