//! Every policy that is optimal under `entropic` somewhere in an interval of λ.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::Returns;
use crate::engine::{Greedy, Status};
use crate::error::{Error, Result, refuse};
use crate::evaluate::Chain;
use crate::model::{MEASURES, Mdp, Measure, Measured, Outcome};
use crate::parallel;
use crate::plan::PolicyColumns;
use crate::policy::Policy;
use crate::progress::Progress;
use crate::results::{self, Folder, Table, aligned, rounded};
use crate::spec::{Axis, Options, Spec, Value, Values};
use crate::sweep::Sweep;
use crate::table::Text;

/// The largest error in the end of an interval. It shrinks for a narrow range of λ, and for a policy that collects
/// large rewards, since those make the λ of interest small.
const RESOLUTION: f64 = 1e-6;
/// Where actions differ by little more than rounding, the policy can flicker between them. A policy that comes back
/// within this fraction of the first batch's spacing is taken to have held throughout.
const FLICKER: f64 = 0.05;
/// The λ at which the values become infinite is found to within this fraction of the first batch's spacing.
const EDGE: f64 = 2e-3;
/// The most intervals in the first batch of λ, which is evenly spaced.
const FIRST_BATCH: f64 = 2048.0;
/// The finest probability in the stored distributions.
const FINEST: f64 = 1e-3;

/// A policy, and the interval of λ in which it is optimal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FrontierPolicy {
    /// Where the interval begins.
    pub lambda_from: f64,
    /// Where it ends.
    pub lambda_to: f64,
    /// The mean of its discounted return. This and the next two are missing if the return is not finite.
    pub mean: Option<f64>,
    /// The standard deviation of the return.
    pub sd: Option<f64>,
    /// The CVaR of the return, at the frontier's level.
    pub cvar: Option<f64>,
    /// Its action in each state.
    pub policy: Vec<u32>,
    pub(super) measures: Measured,
}

impl FrontierPolicy {
    /// The measure of the policy that the environment calls `name`. Returns `None` if it has no such measure.
    pub fn measure(&self, name: &str) -> Option<u32> {
        Measure::look_up(name, &self.measures)
    }
}

/// The optimal policies over an interval of λ. It prints as a table.
///
/// ```
/// use risksweep::{Frontier, Progress, Spec};
///
/// let frontier = Frontier::find(Spec::default().with("size", "5")?, (-1.0, 1.0), &Progress::default())?;
/// assert_eq!(frontier.policies[0].measure("safe_steps"), Some(4));
/// assert!(frontier.pick(&"sd<=0".parse()?).is_met);
/// # Ok::<(), risksweep::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frontier {
    /// In rising λ.
    pub policies: Vec<FrontierPolicy>,
    /// The number of values of λ that were solved.
    pub solves: usize,
    /// A policy can be missed only if its interval is narrower than this, and has one and the same policy on both
    /// sides.
    pub spacing: f64,
    /// As in [`Sweep::outlines`].
    pub outlines: Vec<String>,
    /// As in [`Sweep::doubts`].
    pub doubts: Vec<String>,
}

/// Solves for values of λ, and numbers the policies by what they do in the states that they reach.
struct Solver {
    spec: Spec,
    resolution: f64,
    numbers: HashMap<Vec<(u32, u32)>, usize>,
    policies: Vec<(Arc<Mdp>, Greedy)>,
}

/// The greedy policy, with ties that are wide enough to cover rounding.
///
/// Rounding adds up over an episode and jitters from one λ to the next, which would make the policy flicker wherever
/// actions differ by about that much. The width of a tie here is of the same size, but smooth in λ.
fn steady_policy(mdp: &Mdp, greedy: &Greedy, gamma: f64) -> Vec<u32> {
    // With no discount, an action that only waits ties with the best, and must not replace it.
    if gamma == 1.0 && !mdp.charges_for_going_on() {
        return greedy.policy.actions.clone();
    }
    Greedy::choose(mdp, &greedy.values, 32.0 * f64::EPSILON / (1.0 - gamma).max(1e-3))
}

impl Solver {
    /// Returns each λ with the number of its policy, or with `None` where the values do not settle.
    fn solve(&mut self, lambdas: Vec<f64>, progress: &Progress) -> Result<Vec<(f64, Option<usize>)>> {
        self.spec.axes[Axis::Lambda as usize] = Some(Values::Listed(lambdas.into_iter().map(Value::Real).collect()));
        let mut points = Vec::new();
        Sweep::new(self.spec.clone())?.for_each(progress, |window| {
            let mut chain = Chain::default();
            for rows in &window {
                let solution = &rows.rows[0].solution;
                let number = solution.greedy.as_ref().filter(|_| solution.status == Status::Ok).map(|greedy| {
                    let policy = steady_policy(&rows.mdp, greedy, rows.settings.gamma);
                    chain.follow(&rows.mdp, &policy);
                    *self.numbers.entry(chain.reached.clone()).or_insert_with(|| {
                        let outcomes = chain.reached.iter().flat_map(|&(_, pair)| rows.mdp.outcomes(pair as usize));
                        let finest = |finest: f64, own: &Outcome| finest.min(RESOLUTION / own.reward.abs()).max(1e-296);
                        self.resolution = outcomes.fold(self.resolution, finest);
                        self.policies.push((
                            rows.mdp.clone(),
                            Greedy { policy: Policy::stationary(policy), values: Vec::new(), ..greedy.clone() },
                        ));
                        self.policies.len() - 1
                    })
                });
                points.push((rows.settings.lambda, number));
            }
            Ok(())
        })?;
        Ok(points)
    }

    /// Solves evenly spaced values of λ, and then bisects wherever two neighbours have different policies.
    fn scan(
        &mut self,
        (from, to): (f64, f64),
        intervals: f64,
        progress: &Progress,
    ) -> Result<Vec<(f64, Option<usize>)>> {
        let between = |from: f64, to: f64, part: f64| from * (1.0 - part) + to * part;
        let (mut points, mut next) = (
            Vec::new(),
            (0..=intervals as u32).map(|i| between(from, to, f64::from(i) / intervals)).collect::<Vec<_>>(),
        );
        let spacing = to / intervals - from / intervals;
        while !next.is_empty() {
            points.extend(self.solve(next, progress)?);
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let is_wide = |[(from, first), (to, second)]: [(f64, Option<usize>); 2]| {
                // Toward the λ at which the values become infinite, each solve takes longer than the last.
                let least = if first.is_some() && second.is_some() { self.resolution / 20.0 } else { EDGE * spacing };
                to - from > least.max(16.0 * f64::EPSILON * from.abs())
            };
            let changes = points.windows(2).filter(|ends| ends[0].1 != ends[1].1 && is_wide([ends[0], ends[1]]));
            // Only the midpoint is added. Where two policies flicker, more points would find ever more changes.
            next = changes.map(|ends| between(ends[0].0, ends[1].0, 0.5)).collect();
        }
        Ok(points)
    }
}

/// Each policy's number with its interval. An interval narrower than half the `resolution` is left out.
fn intervals(points: &[(f64, Option<usize>)], resolution: f64, spacing: f64) -> Vec<(usize, f64, f64)> {
    let (first, last) = (points[0].0, points[points.len() - 1].0);
    let changes = points.windows(2).filter(|ends| ends[0].1 != ends[1].1);
    let rounded = |x: f64| {
        format!("{x:.*}", (0.5 - resolution.log10()).ceil() as usize).parse::<f64>().unwrap_or(x).clamp(first, last)
            + 0.0
    };
    // Next to values that do not settle, an interval ends at its own last point and not halfway to the next.
    let border = |ends: &[(f64, Option<usize>)]| match *ends {
        [(_, None), (at, _)] | [(at, _), (_, None)] => at,
        _ => ends[0].0.midpoint(ends[1].0),
    };
    let mut starts = vec![(first, points[0].1)];
    for (from, policy) in changes.map(|ends| (rounded(border(ends)), ends[1].1)) {
        let from =
            starts.pop_if(|(earlier, _)| from - *earlier < resolution / 2.0).map_or(from, |(earlier, _)| earlier);
        // A policy that is back so soon had only flickered.
        let recent = starts.partition_point(|&(start, _)| start < from - FLICKER * spacing).max(1) - 1;
        let same = starts.iter().skip(recent).position(|&(_, earlier)| earlier == policy);
        starts.truncate(same.map_or(usize::MAX, |same| recent + same + 1));
        if same.is_none() && (starts.is_empty() || last - from >= resolution / 2.0) {
            starts.push((from, policy));
        }
    }
    let ends = starts.iter().skip(1).map(|start| start.0).chain([last]);
    starts.iter().zip(ends).filter_map(|(&(from, policy), to)| Some((policy?, from, to))).collect()
}

impl Frontier {
    /// Whether `find` takes the setting `name`.
    pub(crate) fn takes(name: &str) -> bool {
        let axis = Axis::ALL.iter().find(|axis| axis.flag() == name);
        axis.is_some_and(|&axis| axis <= Axis::Gamma || axis == Axis::Level)
            || name == "out"
            || Options::OF_MACHINE.contains(&name)
    }

    /// The frontier of the one model of `spec` over an `interval` of λ. CVaR is at its `level`, or at 0.05. It is
    /// written to the folder `out`, if that is set.
    pub fn find(mut spec: Spec, interval: (f64, f64), progress: &Progress) -> Result<Self> {
        let (from, to) = interval;
        if !(from < to && from.is_finite() && to.is_finite()) {
            refuse!("--lambda: {from}:{to} is no interval; give its lower end and then its upper one");
        }
        let given =
            Axis::ALL.iter().zip(&spec.axes).filter_map(|(axis, values)| Some((axis.flag(), values.as_ref()?.len())));
        if let Some((flag, _)) = given.into_iter().find(|&(flag, count)| count > 1 || !Self::takes(flag)) {
            refuse!(
                "--{flag}: a frontier is of one model, under entropic; it takes one value for each of the model's flags"
            );
        }
        if spec.options.shard.is_some() || spec.options.reuse.is_some() || !spec.options.saved().is_empty() {
            refuse!("a frontier takes no --shard, --reuse or --save; it always keeps its policies");
        }
        if !spec.options.measures.is_empty() {
            refuse!("a frontier takes no --measure; it always has the mean, the sd and the CVaR");
        }
        let level = if let Some(Value::Real(level)) = spec.axes[Axis::Level as usize].take().map(|own| own.get(0)) {
            level
        } else {
            Returns::USUAL_LEVEL
        };
        let out = spec.options.out.take();
        spec.options.skips_bounds = true;
        // No tolerance can be met, so each solve goes on to rounding, and only actions within that are tied.
        let spec = spec.with("tolerance", "1e-300")?.with("no-evaluate", "true")?;
        let ends = Sweep::new(spec.clone().with("lambda", &format!("{from:e},{to:e}"))?)?;
        if ends.runs() != 2 {
            refuse!("--model: a frontier is of one model; name one of the file's");
        }
        let mut manifest = ends.manifest();
        manifest.spec.extend([("level".into(), [level].as_slice().into()), ("frontier".into(), true.into())]);
        out.iter().try_for_each(|out| Folder::inspect(out, &manifest).map(drop))?;

        let settings = ends.plan.first();
        let resolution = RESOLUTION * (to - from).clamp(1e-290, 1.0);
        let spec = spec.with("save", "values")?;
        let mut solver = Solver { spec, resolution, numbers: HashMap::new(), policies: Vec::new() };
        let count = ((to - from) / RESOLUTION / 400.0).clamp(16.0, FIRST_BATCH).floor();
        let points = solver.scan(interval, count, progress)?;
        let spacing = to / count - from / count;
        let measure = |&(number, lambda_from, lambda_to): &(usize, f64, f64)| {
            let (mdp, greedy) = solver.policies[number].clone();
            let measures = mdp.measure(&|step, state| greedy.policy.action(step, state));
            let returns = match Returns::new(mdp, greedy.policy.clone(), settings.gamma, None, progress) {
                Err(Error::Input(_)) => None,
                returns => Some(returns?),
            };
            let (mean, sd) = returns.as_ref().map(|returns| (returns.mean, returns.sd)).unzip();
            let cvar = returns.as_ref().map(|returns| returns.cvar(level)).transpose()?;
            Ok((
                FrontierPolicy { lambda_from, lambda_to, mean, sd, cvar, policy: greedy.policy.actions, measures },
                (number, returns),
            ))
        };
        let (policies, returns): (Vec<_>, Vec<_>) = ends
            .in_pool(|| parallel::try_map(&intervals(&points, solver.resolution, spacing), measure))?
            .into_iter()
            .unzip();
        if policies.is_empty() {
            refuse!("the values do not settle at any λ from {from} to {to}; use a --gamma below 1");
        }
        let (outlines, doubts) = (ends.outlines().collect(), ends.doubts().collect());
        let frontier = Self { policies, solves: points.len(), spacing, outlines, doubts };

        if let Some(out) = out {
            let (mut actions, mut atoms) = (Text("run,state,action\n".into()), Returns::header());
            for (run, (number, returns)) in (0..).zip(&returns) {
                let (mdp, greedy) = &solver.policies[*number];
                results::write_policy(&mut actions, mdp, run, greedy, PolicyColumns::default());
                returns.iter().for_each(|returns| returns.push_lines(&mut atoms, run, FINEST));
            }
            manifest.runs = frontier.policies.len() as u64;
            let tables = [(Table::Frontier, frontier.table()), (Table::Policy, actions), (Table::Returns, atoms)];
            Folder::write_at_once(&out, manifest, &ends.plan.provided, &tables)?;
        }
        Ok(frontier)
    }

    fn table(&self) -> Text {
        // Only the measures of this model have columns.
        let (mut text, first) = (Text::default(), &self.policies[0]);
        let measures = MEASURES.iter().map(|measure| measure.name).filter(|name| first.measure(name).is_some());
        text.line(["run", "lambda_from", "lambda_to"].into_iter().chain(measures).chain(["mean", "sd", "cvar"]));
        for (run, own) in self.policies.iter().enumerate() {
            text.whole(run).real(own.lambda_from).real(own.lambda_to);
            own.measures.iter().flatten().for_each(|&count| _ = text.whole(count));
            text.real(own.mean).real(own.sd).real(own.cvar).end_line();
        }
        text
    }
}

impl fmt::Display for Frontier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let column = |heading: &str, cell: &dyn Fn(usize, &FrontierPolicy) -> Option<String>| {
            let cells: Vec<_> = self.policies.iter().enumerate().map(|(index, own)| cell(index, own)).collect();
            cells
                .iter()
                .any(Option::is_some)
                .then(|| [heading.into()].into_iter().chain(cells.into_iter().map(Option::unwrap_or_default)).collect())
        };
        let end = |x: f64| if x == 0.0 || x.abs() >= 1e-4 { format!("{x:.6}") } else { format!("{x:.3e}") };
        let interval = [
            column("policy", &|index, _| Some(index.to_string())),
            column("lambda_from", &|_, own| Some(end(own.lambda_from))),
            column("lambda_to", &|_, own| Some(end(own.lambda_to))),
        ];
        let measures =
            MEASURES.map(|Measure { name, .. }| column(name, &|_, own| Some(own.measure(name)?.to_string())));
        let returns = [
            column("mean", &|_, own| Some(rounded(own.mean?, 4))),
            column("sd", &|_, own| Some(rounded(own.sd?, 4))),
            column("cvar", &|_, own| Some(rounded(own.cvar?, 4))),
        ];
        f.write_str(&aligned(&interval.into_iter().chain(measures).chain(returns).flatten().collect::<Vec<_>>()))
    }
}
