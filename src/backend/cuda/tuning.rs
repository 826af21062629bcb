//! Chooses among a kernel's layouts by timing each on the device.
//!
//! A run's whole state is in global memory between two launches, so each launch can have another layout. The trials are
//! short launches of a real batch, and none of their work is lost.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::parallel::locked;

/// A launch ends after so long, which keeps Ctrl-C quick and a desktop's watchdog away.
const LAUNCH: Duration = Duration::from_millis(50);
const TRIAL: Duration = Duration::from_millis(6);
/// After so many trials that ran out of runs, a kernel's batches are too short for their layout to matter.
const MOST_MISSES: u32 = 3;

/// The layouts of one kernel on one size of model.
pub(super) struct Layouts {
    pub key: String,
    pub names: Vec<String>,
}

/// By key and then by layout: the steps or sweeps that were done in a second.
type Rates = BTreeMap<String, BTreeMap<String, f64>>;

pub(super) struct Tuner {
    /// Where the rates of this kind of GPU and driver are kept for later processes.
    file: Option<PathBuf>,
    rates: Mutex<Rates>,
    misses: Mutex<BTreeMap<String, u32>>,
    /// A trial has the device to itself.
    turns: RwLock<()>,
}

/// What a launch did.
pub(super) struct Effort {
    pub work: u64,
    /// There were enough runs to keep the device busy to its end.
    pub stayed_full: bool,
}

impl Tuner {
    pub fn of(device: String) -> Self {
        let name = heck::AsKebabCase(format!("layouts {device} {}", env!("CARGO_PKG_VERSION")));
        let caches = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let file = caches.map(|folder| folder.join(format!("risksweep/{name}.json")));
        // Without the file, or with a damaged one, the layouts are only timed again.
        let rates = file.as_ref().and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        Self { file, rates: Mutex::new(rates.unwrap_or_default()), misses: Mutex::default(), turns: RwLock::new(()) }
    }

    /// Calls `launch` with the one of the `layouts` to use and the time that it may take, and waits for the device. Unless
    /// the launch `is_full`, the layout is `None`, since timings of a full device say nothing about it.
    pub fn launch(
        &self,
        layouts: Option<&Layouts>,
        is_full: bool,
        launch: &mut dyn FnMut(Option<usize>, Duration) -> Result<Effort>,
    ) -> Result<()> {
        let forced = std::env::var("RISKSWEEP_LAYOUT").ok().and_then(|number| number.parse::<usize>().ok());
        let forced = forced.zip(layouts).map(|(number, layouts)| number % layouts.names.len());
        let timed = layouts.filter(|layouts| is_full && layouts.names.len() > 1 && forced.is_none());
        if let Some(layouts) = timed.filter(|layouts| self.untimed(layouts).is_some()) {
            let _alone = self.turns.write();
            if let Some(layout) = self.untimed(layouts) {
                let began = Instant::now();
                let Effort { work, stayed_full } = launch(Some(layout), TRIAL)?;
                if stayed_full {
                    self.record(layouts, layout, work as f64 / began.elapsed().as_secs_f64());
                } else {
                    *locked(&self.misses).entry(layouts.key.clone()).or_default() += 1;
                }
                return Ok(());
            }
        }
        let _beside_others = self.turns.read();
        launch(forced.or_else(|| self.fastest(timed?)), LAUNCH).map(drop)
    }

    fn rates_of(&self, layouts: &Layouts) -> Vec<Option<f64>> {
        let rates = locked(&self.rates);
        layouts.names.iter().map(|name| rates.get(&layouts.key)?.get(name).copied()).collect()
    }

    fn untimed(&self, layouts: &Layouts) -> Option<usize> {
        let has_given_up = locked(&self.misses).get(&layouts.key).is_some_and(|&misses| misses >= MOST_MISSES);
        self.rates_of(layouts).iter().position(Option::is_none).filter(|_| !has_given_up)
    }

    /// Once all have been timed.
    fn fastest(&self, layouts: &Layouts) -> Option<usize> {
        let rates = self.rates_of(layouts).into_iter().collect::<Option<Vec<_>>>()?.into_iter().enumerate();
        rates.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(layout, _)| layout)
    }

    fn record(&self, layouts: &Layouts, layout: usize, rate: f64) {
        let mut rates = locked(&self.rates);
        rates.entry(layouts.key.clone()).or_default().insert(layouts.names[layout].clone(), rate.round());
        let Some((file, folder)) = self.file.as_ref().and_then(|file| Some((file, file.parent()?))) else { return };
        // A home folder that cannot be written costs the next process these trials, and nothing more.
        _ = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(file, serde_json::to_vec_pretty(&*rates)?));
    }
}
