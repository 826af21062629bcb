//! Studies: several sweeps with one report, as TOML.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use toml::de::{DeTable, DeValue};

use crate::analysis::Returns;
use crate::backend::Gpu;
use crate::error::{Error, Result, refuse};
use crate::num::Isa;
use crate::parallel;
use crate::progress::Progress;
use crate::report::Report;
use crate::results::{STUDY, Stored, Table, write_whole};
use crate::spec::{Axis, Spec};
use crate::sweep::Sweep;
use crate::table::{Kind, Text, read_csv};

macro_rules! packaged {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../studies/", $name, ".toml")))),*] };
}

const PACKAGED: [(&str, &str); 5] = packaged!("bandit", "river", "river-dqn", "cliff", "overflow");
const TIMINGS: &str = "timings.csv";

struct Part {
    name: String,
    title: String,
    spec: Spec,
    /// The return distribution of each group's first run is wanted.
    has_returns: bool,
    /// It is timed on each backend, and its rows are not kept.
    is_timed: bool,
}

/// Several sweeps with one report.
///
/// ```
/// use risksweep::{Progress, Report, Study};
///
/// let (study, folder, progress) = (Study::open("bandit", true)?, tempfile::tempdir()?, Progress::default());
/// study.run(folder.path(), &progress, |_name, sweep| sweep.run(&progress).map(drop))?;
/// assert!(Report::of_folder(folder.path())?.write(folder.path())?.ends_with("report.html"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Study {
    /// What it is about, in a line.
    pub title: String,
    text: String,
    about: String,
    parts: Vec<Part>,
}

fn text_of(table: &DeTable, key: &str) -> String {
    table.get(key).and_then(|value| value.get_ref().as_str()).unwrap_or_default().into()
}

impl Study {
    /// The names of the packaged studies.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PACKAGED.iter().map(|study| study.0)
    }

    /// A packaged study, or else a file. With `quick`, each sweep takes the settings of its table `quick`.
    pub fn open(name: &str, quick: bool) -> Result<Self> {
        let packaged = PACKAGED.iter().find(|study| study.0 == name).map(|study| Ok(study.1.into()));
        let text = packaged.unwrap_or_else(|| std::fs::read_to_string(name)).map_err(|cause| {
            Error::Input(format!(
                "cannot read the study {name}: {cause}; use a file, or one of {}",
                Self::names().collect::<Vec<_>>().join(", ")
            ))
        })?;
        Self::parse(name, text, Some(quick))
    }

    /// With no size, the sweeps' settings are not read, and so neither are their files.
    fn parse(file: &str, text: String, quick: Option<bool>) -> Result<Self> {
        let (table, mut parts) = (crate::spec::parse_toml(file, &text)?, Vec::new());
        let mut sweeps: Vec<_> =
            table.iter().filter(|(key, _)| !["title", "about"].contains(&&**key.get_ref())).collect();
        sweeps.sort_by_key(|(key, _)| key.span().start);
        for (name, sweep) in sweeps {
            let (name, mut spec) = (name.get_ref().to_string(), Spec::default());
            let is_plain = !name.is_empty()
                && name != "figures"
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            let Some(sweep) = sweep.get_ref().as_table().filter(|_| is_plain) else {
                refuse!(
                    "{file}: '{name}' is no sweep; a study has a title, an about, and tables like [my-sweep], named as folders are"
                );
            };
            let smaller = sweep.get("quick").and_then(|own| own.get_ref().as_table()).filter(|_| quick == Some(true));
            for settings in [sweep].into_iter().chain(smaller).filter(|_| quick.is_some()) {
                spec.set_all(file, &text, settings, &["title", "quick", "returns", "timed"])?;
            }
            let is_on = |key| matches!(sweep.get(key).map(|own| own.get_ref()), Some(DeValue::Boolean(true)));
            let title = Some(text_of(sweep, "title")).filter(|title| !title.is_empty()).unwrap_or(name.clone());
            parts.push(Part { name, title, spec, has_returns: is_on("returns"), is_timed: is_on("timed") });
        }
        if parts.is_empty() {
            refuse!("{file} has no sweeps; give each a table like [my-sweep]");
        }
        Ok(Self { title: text_of(&table, "title"), about: text_of(&table, "about"), parts, text: text.clone() })
    }

    /// Its TOML.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Sets `name` in each of its sweeps, as [`Spec::set`] does.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        self.parts.iter_mut().try_for_each(|part| part.spec.set(name, text))
    }

    /// Checks every sweep, and then has `carry_out` run each into a folder of its own in `out`. It resumes as they do.
    pub fn run(
        &self,
        out: &Path,
        progress: &Progress,
        mut carry_out: impl FnMut(&str, &Sweep) -> Result<()>,
    ) -> Result<()> {
        let is_empty = |mut entries: std::fs::ReadDir| {
            entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "study.toml.partial"))
        };
        if out.exists()
            && !std::fs::read_dir(out).is_ok_and(is_empty)
            && !std::fs::read(out.join(STUDY)).is_ok_and(|own| own == self.text.as_bytes())
        {
            refuse!("--out {}: it holds something other than this study; choose another folder", out.display());
        }
        let check = |part: &Part| {
            let mut spec = part.spec.clone();
            spec.options.out = (!part.is_timed).then(|| out.join(&part.name));
            Sweep::new(spec).map_err(|cause| Error::Input(format!("the sweep {}: {cause}", part.name)))
        };
        let sweeps = self.parts.iter().map(check).collect::<Result<Vec<_>>>()?;
        let write =
            |name, text: &str| write_whole(&out.join(name), |mut file| file.write_all(text.as_bytes())).map(drop);
        write(STUDY, &self.text)?;

        let (mut timings, is_timed) =
            (Text("algo,criterion,precision,backend,nanoseconds\n".into()), out.join(TIMINGS).exists());
        for (part, sweep) in self.parts.iter().zip(sweeps) {
            if !part.is_timed {
                carry_out(&part.name, &sweep)?;
            } else if !is_timed {
                time(&part.spec, &sweep, progress, &mut timings)?;
            }
            if part.has_returns && !part.is_timed {
                sweep.in_pool(|| save_returns(&Stored::open(out.join(&part.name))?, progress))?;
            }
        }
        if !is_timed && self.parts.iter().any(|part| part.is_timed) { write(TIMINGS, &timings.0) } else { Ok(()) }
    }
}

/// For the first seed of each group that has a policy with a finite return.
fn save_returns(stored: &Stored, progress: &Progress) -> Result<()> {
    let summary = stored.table(Table::Summary)?;
    let counts = (0..summary.rows).map(|group| summary.number("runs", group).unwrap_or(1.0) as u64);
    let firsts: Vec<_> = counts.scan(0, |run, count| Some(std::mem::replace(run, *run + count))).collect();
    parallel::try_map(firsts, |run| match Returns::of_run(stored, run, progress) {
        Err(Error::Input(_)) => Ok(()),
        returns => returns?.save(stored, run).map(drop),
    })
    .map(drop)
}

/// Adds a line for each algorithm, criterion and precision of `sweep` on each backend here.
fn time(spec: &Spec, sweep: &Sweep, progress: &Progress, timings: &mut Text) -> Result<()> {
    let on_cpu = Isa::available().into_iter().map(|isa| (<&str>::from(isa), "cpu")).chain([("scalar", "scalar")]);
    for (name, backend) in on_cpu.chain(Gpu::all().is_ok().then_some(("cuda", "cuda"))) {
        for shape in sweep.plan.shapes() {
            let mut spec = spec.clone().with("backend", backend)?.with("threads", "1")?.with("no-evaluate", "true")?;
            spec.options.isa = name.parse().ok();
            for axis in [Axis::Algo, Axis::Criterion, Axis::Precision] {
                let own = shape.cell(axis).map_or(String::new(), |value| value.to_string());
                spec.set_one(axis, &own)?;
                timings.cell(&own);
            }
            Axis::ALL.iter().filter(|axis| !axis.applies(&shape)).for_each(|&axis| spec.axes[axis as usize] = None);
            let (sweep, began, mut work) = (Sweep::new(spec)?, Instant::now(), 0);
            sweep.for_each(progress, |window| {
                for (rows, row) in window.iter().flat_map(|rows| rows.rows.iter().map(move |row| (rows, row))) {
                    work += row
                        .solution
                        .updates
                        .or(row.solution.iterations.map(|sweeps| sweeps * rows.mdp.pair_count() as u64))
                        .unwrap_or(0);
                }
                Ok(())
            })?;
            timings.cell(name).real((began.elapsed().as_secs_f64() * 1e12 / work as f64).round() / 1e3).end_line();
        }
    }
    Ok(())
}

impl Report {
    /// Of whatever `folder` holds: a sweep, a frontier or a study. One that is unfinished or damaged is refused.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let path = folder.join(STUDY);
        let Ok(text) = std::fs::read_to_string(&path) else { return Self::new(&Stored::open(folder)?) };
        let study = Study::parse(&path.display().to_string(), text, None)?;
        let mut report = Self::titled(&study.title, &study.about);
        let unfinished = |name: &str| {
            Error::Input(format!("{} is unfinished: it lacks {name}; run its study again", folder.display()))
        };
        for Part { name, title, .. } in study.parts.iter().filter(|part| !part.is_timed) {
            let own: PathBuf = Some(folder.join(name)).filter(|own| own.exists()).ok_or_else(|| unfinished(name))?;
            report.add(name, title, &Stored::open(own)?)?;
        }
        if study.parts.iter().any(|part| part.is_timed) {
            let text = std::fs::read(folder.join(TIMINGS)).map_err(|_| unfinished(TIMINGS))?;
            let table = read_csv(Cursor::new(text), |_| Kind::RealOrText, |_| true);
            report.add_timings(&table.map_err(|cause| Error::Input(format!("{TIMINGS} is damaged: {cause}")))?);
        }
        Ok(report)
    }
}
