//! A whole sweep: plan, solve, judge and write, one window at a time.

use std::time::Instant;

use crate::algo::Progress;
use crate::backend::{self, Backend, Cpu, WIDE_RUNS_PER_THREAD};
use crate::error::{Error, Result, refuse};
use crate::plan::{Demand, Plan};
use crate::results::{self, Folder, Manifest, Rows, Summary};
use crate::spec::Spec;

/// A sweep that has been checked and is ready to run.
pub struct Sweep {
    plan: Plan,
    demand: Demand,
    cpu: Cpu,
    backend: Box<dyn Backend>,
    /// Why `auto` chose that backend.
    reason: Option<String>,
}

impl Sweep {
    /// Checks everything that can be checked, and picks the backend. It computes nothing and writes nothing.
    pub fn new(spec: Spec) -> Result<Self> {
        let plan = Plan::new(spec)?;
        let cpu = Cpu::new(&plan.options)?;
        let demand = plan.check(cpu.memory, cpu.lanes(), WIDE_RUNS_PER_THREAD * cpu.threads as u64)?;
        let (backend, reason) = backend::choose(&plan.options, cpu, &demand)?;
        if let Some(out) = plan.options.out.as_ref().filter(|out| out.exists()) {
            Folder::is_complete(out, &Manifest::new(&plan, &*backend))?;
        }
        Ok(Self { plan, demand, cpu, backend, reason })
    }

    /// The number of runs.
    pub fn runs(&self) -> u64 {
        self.plan.runs
    }

    /// Roughly the bytes of memory that it will take.
    pub fn memory(&self) -> u64 {
        self.demand.memory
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

    /// The combinations of algorithm and criterion that were left out, and why.
    pub fn left_out(&self) -> &[String] {
        &self.plan.left_out
    }

    /// Runs the sweep, and writes it to the folder `out` if that is set. Returns `None`, having done nothing, if the
    /// folder already holds all of it.
    pub fn run(&self, progress: &Progress) -> Result<Option<Summary>> {
        let (began, plan) = (Instant::now(), &self.plan);
        let claim = |out| Folder::claim(out, Manifest::new(plan, &*self.backend), plan);
        let mut folder = match plan.options.out.as_deref().map(claim).transpose()? {
            Some(None) => return Ok(None),
            folder => folder.flatten(),
        };
        let mut summary = Summary::new(plan);
        self.for_each(progress, |window| {
            let complete = summary.add(&window);
            folder.as_mut().map_or(Ok(()), |folder| folder.append(plan, &window, &complete))
        })?;
        folder.map_or(Ok(()), |folder| folder.finish(began.elapsed().as_secs_f64()))?;
        Ok(Some(summary))
    }

    /// Writes the sweep's one built-in environment as an MDP file, and returns its start state, which a file lacks.
    pub fn export(&self, out: impl std::io::Write) -> Result<usize> {
        let first = self.plan.first();
        if first.env.file().is_some()
            || first.start.is_some()
            || first.axes().any(|axis| axis.shapes_model() && self.plan.values(axis, &first).len() > 1)
        {
            refuse!("export takes one built-in environment, with one value for each of its flags and no --start");
        }
        let mdp = first.environment().describe();
        results::export(mdp.draft(), out).map_err(Error::writing("the exported model".as_ref()))?;
        Ok(mdp.draft().start().expect("a built-in environment has one start"))
    }

    /// Runs the sweep and returns every row. It writes nothing.
    pub fn collect(&self) -> Result<Vec<Rows>> {
        let mut all = Vec::new();
        self.for_each(&Progress::default(), |window| {
            all.extend(window);
            Ok(())
        })?;
        Ok(all)
    }

    /// Runs the sweep and hands over its rows in order, as many at a time as suit the memory. It writes nothing.
    pub fn for_each(&self, progress: &Progress, mut take: impl FnMut(Vec<Rows>) -> Result<()> + Send) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.cpu.threads).build();
        let pool =
            pool.map_err(|cause| Error::Backend(format!("cannot start {} threads: {cause}", self.cpu.threads)))?;
        pool.install(|| {
            // Several rounds for each lane, so that few of them idle while the last runs finish.
            for mut window in self.plan.windows(4 * self.backend.lanes(), self.cpu.memory) {
                let solutions = window.solve(|jobs| self.backend.solve(jobs, progress))?;
                let rows = results::judge(&window, solutions, progress);
                if progress.is_stopped() {
                    return Err(Error::Interrupted);
                }
                take(rows)?;
            }
            Ok(())
        })
    }
}
