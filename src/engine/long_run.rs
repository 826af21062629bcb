//! Finishes the runs of `rvi`, which looks for the best *gain*: the long-run value for each step.
//!
//! A backup is monotone, and adding a constant to all values adds it to the result. So whatever V is, no policy gains more
//! than the largest move TV − V among the states that the start can reach. And the greedy policy gains at least the
//! smallest move among the states that it reaches (Odoni, 1969). The sweeps stop once the moves of all states agree. Where
//! the gain differs between states they never do, so the sweeps come in rounds, and these bounds are checked after each.

use super::{Greedy, Job, Outputs, PlannerSettings, Run, Solution, Status};
use crate::error::Result;
use crate::evaluate::Objective;
use crate::model::Mdp;
use crate::parallel;

/// The iterations of the first round. Each further round begins again, with `GROWTH` times as many.
const FIRST_ROUND: u64 = 512;
const GROWTH: u64 = 16;
/// A gain near 0 counts as this part of the smallest |reward|, where the tolerance is relative to it.
pub(super) const LEAST_GAIN: f64 = 1e-3;

/// What the Q of a round show.
struct Gain {
    /// The start's own move, which tends to its gain.
    estimate: f64,
    error_bound: f64,
    /// The part of that bound that is rounding.
    noise: f64,
    /// Every Q grows at a steady pace, and none is catching up with its state's best. More sweeps would show nothing new.
    is_steady: bool,
}

impl Gain {
    fn of(mdp: &Mdp, objective: Objective, greedy: &Greedy, checks_pace: bool) -> Self {
        let values_of = |q: &[f64]| -> Vec<f64> {
            let value = |state| objective.greedy(q[mdp.pairs(state)].iter().copied()).1.value;
            (0..mdp.states()).map(|state| if mdp.pairs(state).is_empty() { 0.0 } else { value(state) }).collect()
        };
        let backed_up = |values: &[f64]| {
            parallel::map_indices(mdp.pair_count(), 1 << 12, |pair| objective.q(values, mdp.outcomes(pair)))
        };
        let values = values_of(&greedy.values);
        let q = backed_up(&values);
        let (later, policy) = (values_of(&q), &greedy.policy.actions);
        let moved = |state: usize| later[state] - values[state];

        // The move of the greedy action alone, which is that of the state but for ties and one sweep's lag.
        let own_move = |state: usize| {
            let (row, pair) = (&q[mdp.pairs(state)], mdp.pairs(state).start + policy[state] as usize);
            moved(state) + q[pair] - row.iter().copied().fold(f64::NEG_INFINITY, f64::max)
        };
        // The states that the start can reach, and whether it can reach the end of the episode.
        let reach = |takes: &dyn Fn(usize, usize) -> bool| {
            let mut ends = mdp.starts.iter().any(|start| start.next.is_none());
            let can_end = |pair| mdp.can_end && mdp.outcomes(pair).iter().any(|outcome| outcome.next.is_none());
            let is_reached = mdp.reached(|state, pair| {
                ends = ends || takes(state, pair) && can_end(pair);
                takes(state, pair)
            });
            (is_reached, ends)
        };
        let extreme = |(is_reached, ends): &(Vec<bool>, bool), of: &dyn Fn(usize) -> f64| {
            // Once an episode has ended, it gains 0.
            let moves = (0..mdp.states()).filter(|&state| is_reached[state]).map(of);
            moves.chain(ends.then_some(0.0)).fold(f64::NEG_INFINITY, f64::max)
        };
        let is_taken = |state: usize, pair: usize| {
            objective.weighs_worst_action() || pair == mdp.pairs(state).start + policy[state] as usize
        };
        let (by_any, by_greedy) = (reach(&|_, _| true), reach(&is_taken));
        let (highest, lowest) = (extreme(&by_any, &moved), -extreme(&by_greedy, &|state| -own_move(state)));
        let at_start = |values: &[f64]| objective.at_start(mdp, mdp.start_states().map(|state| values[state]));
        let estimate = (at_start(&later) - at_start(&values)).max(lowest).min(highest);

        let size = extreme(&by_any, &|state| values[state].abs().max(later[state].abs()));
        let noise = (8.0 + 4.0 * mdp.extremes.most_outcomes as f64) * f64::EPSILON * size;
        let is_steady = checks_pace && {
            let (next, slack) = (backed_up(&later), 1e-6 * (highest - lowest) + noise);
            let next_values = values_of(&next);
            mdp.acting_states().all(|state| {
                (next_values[state] - later[state] - moved(state)).abs() <= slack
                    && mdp.pairs(state).all(|pair| next[pair] - q[pair] <= moved(state) + slack)
            })
        };
        Self { estimate, error_bound: highest - lowest + noise, noise, is_steady }
    }
}

/// Solves a job of `rvi`. `sweep` does a round of it on a backend.
pub(super) fn solve(job: &Job, sweep: &dyn Fn(&Job) -> Result<Vec<Solution>>) -> Result<Vec<Solution>> {
    let (mdp, outputs) = (&*job.mdp, Outputs { values: true, skips_bound: true, ..job.outputs });
    let (mut pending, mut solved, mut most): (Vec<_>, _, _) = ((0..job.runs.len()).collect(), Vec::new(), FIRST_ROUND);
    while !pending.is_empty() {
        let capped = |&index: &usize| {
            let Run { planner, .. } = job.runs[index];
            Run {
                planner: PlannerSettings { max_iterations: planner.max_iterations.min(most), ..planner },
                ..job.runs[index]
            }
        };
        let round = sweep(&job.helper(job.kind.criterion, outputs, pending.iter().map(capped).collect()))?;
        let conclude = |(index, mut solution): (usize, Solution)| {
            let Some(greedy) = solution.greedy.take() else { return (index, Some(solution)) };
            let (run, is_cut_short) = (&job.runs[index], solution.status == Status::NotConverged);
            let gain = Gain::of(mdp, job.kind.objective(run), &greedy, is_cut_short);
            let scale = gain.estimate.abs().max(LEAST_GAIN * mdp.extremes.smallest_reward).min(1.0);
            let is_close = gain.error_bound <= run.planner.tolerance * scale + 16.0 * gain.noise;
            if is_cut_short && !is_close && !gain.is_steady && most < run.planner.max_iterations {
                return (index, None);
            }
            // Only the differences between values mean anything, so they are given relative to the start's.
            let relative = greedy.values.iter().map(|q| q - greedy.v_start).collect();
            let greedy = Greedy { v_start: gain.estimate, ..greedy }.keeping(job, relative);
            let status = match solution.status {
                Status::NotConverged if is_close => Status::Ok,
                status => status,
            };
            (index, Some(Solution { status, greedy: Some(greedy), error_bound: Some(gain.error_bound), ..solution }))
        };
        for (index, solution) in parallel::map(std::mem::take(&mut pending).into_iter().zip(round), conclude) {
            match solution {
                Some(solution) => solved.push((index, solution)),
                None => pending.push(index),
            }
        }
        most = most.saturating_mul(GROWTH);
    }
    solved.sort_by_key(|&(index, _)| index);
    Ok(solved.into_iter().map(|(_, solution)| solution).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::algo::Algo;
    use crate::criterion::Criterion;
    use crate::num::Precision;
    use crate::testing::{Action, RUN, any_started_mdp, job, mdp, parameter, seeded, solve, solve_in_rounds};

    fn gain(mdp: &std::sync::Arc<Mdp>, criterion: Criterion, parameter: f64) -> (Status, f64, f64) {
        let run =
            Run { gamma: 1.0, parameter, planner: PlannerSettings { max_iterations: 10_000, ..RUN.planner }, ..RUN };
        let solution = solve_in_rounds(&job(mdp, Algo::Rvi, criterion, Precision::F64, vec![run])).remove(0);
        (solution.status, solution.greedy.unwrap().v_start, solution.error_bound.unwrap())
    }

    fn to(next: u32, reward: f64) -> Action {
        vec![(Some(next), 1.0, reward)]
    }

    #[test]
    fn a_periodic_model_converges() {
        let ring: Vec<_> = (0..7).map(|state| vec![to((state + 1) % 7, f64::from(state))]).collect();
        let (status, gain, _) = gain(&mdp(&ring), Criterion::Entropic, -0.5);
        assert!(status == Status::Ok && (gain - 3.0).abs() < 1e-6, "{status} {gain}");
    }

    #[test]
    fn the_gain_is_that_of_the_start_or_has_a_status() {
        let gain_of =
            |first: Vec<Action>| gain(&mdp(&[first, vec![to(1, 2.0)], vec![to(2, 9.0)]]), Criterion::Neutral, 0.0);
        let ok = |(status, gain, _)| (status == Status::Ok).then_some(gain);
        assert_eq!(ok(gain_of(vec![to(1, 50.0)])), Some(2.0), "the better state is out of reach");
        assert_eq!(ok(gain_of(vec![to(0, 8.0), to(2, -3000.0)])), Some(9.0), "it pays to move, though only late");
        assert_eq!(ok(gain_of(vec![vec![(None, 1.0, 5.0)], to(0, -1.0)])), Some(0.0), "it is best to end");
        let (status, gain, _) = gain_of(vec![vec![(Some(1), 0.5, 0.0), (Some(2), 0.5, 0.0)]]);
        assert_eq!((status, gain), (Status::NotConverged, 5.5));
    }

    proptest! {
        #![proptest_config(seeded(150))]

        #[test]
        fn the_gain_is_the_slope_of_the_value_over_a_long_horizon(
            mdp in any_started_mdp(),
            criterion in prop::sample::select(vec![Criterion::Neutral, Criterion::Entropic, Criterion::Cvar, Criterion::Pessimistic, Criterion::RobustL1]),
            unit in -1.0..1.0,
        ) {
            let parameter = parameter(criterion, unit);
            let (_, gain, bound) = gain(&mdp, criterion, parameter);
            // Both horizons are multiples of every period that six states can have.
            let runs = [6000, 12_000].map(|horizon| Run { gamma: 1.0, parameter, planner: PlannerSettings { horizon, ..RUN.planner }, ..RUN });
            let mut job = job(&mdp, Algo::Vi, criterion, Precision::F64, runs.into());
            job.outputs.curves = false;
            let values: Vec<_> = solve(&job).into_iter().map(|solution| solution.greedy.unwrap().v_start).collect();
            let slope = (values[1] - values[0]) / 6000.0;
            prop_assert!((gain - slope).abs() <= bound + 1e-3, "{gain} ± {bound}, and {slope}");
        }
    }
}
