//! A whole sweep: plan, solve, judge and write, one window at a time.

use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;

use crate::backend::{self, Backend, Cpu, WIDE_RUNS_PER_THREAD};
use crate::error::{Error, Result, refuse};
use crate::plan::{Demand, Plan, Reused};
use crate::progress::Progress;
use crate::results::{self, Folder, Layout, Manifest, Reuse, Rows, Stored, Summary};
use crate::spec::{Settings, Spec};

/// A window is what an interruption can lose. It is sized to take this long, or a fiftieth of the time so far up to
/// `LONGEST_WINDOW`, unless it then could not fill each lane twice.
const WINDOW_SECONDS: f64 = 0.75;
const LONGEST_WINDOW: f64 = 30.0;
/// The work that a thread gets through in the first.
const FIRST_WINDOW_WORK: f64 = 1e8;

/// A sweep that has been checked and is ready to run.
pub struct Sweep {
    pub(crate) plan: Plan,
    demand: Demand,
    cpu: Cpu,
    backend: Box<dyn Backend>,
    /// Why `auto` chose that backend.
    reason: Option<String>,
    pub(crate) manifest: Manifest,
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
        let (backend, reason) = backend::choose(&plan.options, cpu, &demand)?;
        let manifest = Manifest::new(&plan, &*backend);
        let begun = plan.options.out.as_ref().map(|out| Folder::inspect(out, &manifest)).transpose()?.flatten();
        let reused = plan.options.reuse.as_ref().map(|reuse| Reuse::check(reuse, &manifest)).transpose()?;
        Ok(Self { plan, demand, cpu, backend, reason, manifest, done: begun.map_or(0, |begun| begun.done), reused })
    }

    /// The runs that its folder `out` already holds.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// Whether `folder` holds all of it, made on any backend. One that holds anything else is refused.
    pub fn is_in(&self, folder: &std::path::Path) -> Result<bool> {
        let manifest = Manifest { arithmetic: None, ..self.manifest.clone() };
        Ok(Folder::inspect(folder, &manifest)?.is_some_and(|stored| stored.complete))
    }

    /// The names of the files that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.manifest.inputs.keys().map(String::as_str)
    }

    /// The number of its runs, or of those in its shard.
    pub fn runs(&self) -> u64 {
        self.plan.runs
    }

    /// Roughly the bytes of memory that it will take on the host.
    pub fn memory(&self) -> u64 {
        let planned = self.plan.memory(self.cpu.memory, self.backend.lanes(), self.cpu.lanes());
        planned.saturating_add(self.backend.transfer_bytes()).min(self.cpu.memory)
    }

    /// Roughly the bytes in its tables.
    pub fn output_size(&self) -> u64 {
        self.demand.output
    }

    /// What it runs on and, if that was left to the program, why.
    pub fn backend(&self) -> String {
        let reason = self.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        format!("{} ({}){reason}", self.backend.name(), self.backend.device())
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
        if self.plan.options.out.is_none() && !self.plan.options.saved().is_empty() {
            refuse!("--save needs a folder to write to; add --out DIR");
        }
        self.in_pool(|| {
            let layout = Layout::of(&self.plan);
            let mut summary = layout.summary();
            let claim = |out| Folder::claim(out, self.manifest.clone(), layout.headers(), Some(&mut summary));
            let mut folder = match self.plan.options.out.as_deref().map(claim).transpose()? {
                Some(None) => return Ok(None),
                folder => folder.flatten(),
            };
            folder.iter().try_for_each(|folder| folder.keep_inputs(&self.plan.provided))?;
            let reuse = self.reused.clone().map(|stored| Reuse::open(stored, &layout)).transpose()?;
            let (holdings, mut reuse) = reuse.unzip();
            let done = folder.as_ref().map_or(0, |folder| folder.manifest.done);
            progress.add(done);

            let held = |group: &Settings| holdings.as_ref().map_or(Vec::new(), |held| held.seeds(&layout, group));
            let outcome = self.windows(done, held, progress, |rows, reused| {
                let mut window: Vec<_> = rows.into_par_iter().map(|rows| layout.lines(&rows)).collect();
                for piece in reused {
                    let (reuse, holdings) = reuse.as_mut().zip(holdings.as_ref()).expect("only it holds runs");
                    window.push(reuse.lines(holdings, &layout, piece)?);
                    progress.add(piece.seeds.len() as u64);
                }
                window.sort_by_key(|lines| lines.first_run);
                let groups = summary.add(&window);
                folder.iter_mut().try_for_each(|folder| folder.add_summary(&groups).and_then(|()| folder.add(&window)))
            });
            // After a failed write the tables may end in mid-window, and the last checkpoint has to stand.
            if let (Err(Error::Interrupted | Error::Backend(_)), Some(folder)) = (&outcome, &mut folder) {
                folder.checkpoint()?;
            }
            let last = outcome.map(|()| summary.finish())?;
            folder.map_or(Ok(()), |mut folder| folder.add_summary(&last).and_then(|()| folder.finish()))?;
            Ok(Some(summary))
        })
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
        self.in_pool(|| self.windows(0, |_| Vec::new(), progress, |rows, _| take(rows)))
    }

    pub(crate) fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        crate::with_threads(self.cpu.threads, work)
    }

    /// Solves and judges each window after the runs that are `done`, but for the seeds that are `held` elsewhere.
    fn windows(
        &self,
        done: u64,
        held: impl Fn(&Settings) -> Vec<std::ops::RangeInclusive<u64>>,
        progress: &Progress,
        mut take: impl FnMut(Vec<Rows>, &[Reused]) -> Result<()>,
    ) -> Result<()> {
        let mut windows = self.plan.windows(self.backend.lanes(), self.cpu.memory, done);
        let (began, mut work) = (Instant::now(), FIRST_WINDOW_WORK * self.cpu.threads as f64);
        while let Some(mut window) = windows.next(work, &held) {
            let opened = Instant::now();
            let solutions = window.solve(progress, |jobs| self.backend.solve(jobs, progress))?;
            let rows = results::judge(&window, solutions, progress);
            if progress.is_stopped() {
                return Err(Error::Interrupted);
            }
            take(rows, &window.reused)?;
            let seconds = (began.elapsed().as_secs_f64() / 50.0).clamp(WINDOW_SECONDS, LONGEST_WINDOW);
            work = window.work * (seconds / opened.elapsed().as_secs_f64()).min(8.0);
        }
        Ok(())
    }
}
