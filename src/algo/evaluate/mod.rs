//! `evaluate`: the exact value of a given policy.

use crate::engine::Hyperparameter::*;
use crate::engine::{Algorithm, Greedy, Method, Solution, Solved, Status, Worker, planner};
use crate::evaluate::Assessment;

pub(super) static ALGORITHM: Algorithm = Algorithm {
    method: Method::Evaluation,
    settings: &[Horizon, Policy, Tolerance],
    defaults: &[(Precision, "f64")],
    objection: |criterion| criterion.objection_to_backup().filter(|_| !criterion.traits().is_whole),
    solve,
    kernel: None,
    ..planner::ALGORITHM
};

fn solve(&Worker { queue, progress, .. }: &Worker) -> Solved {
    let (job, mut solved) = (queue.job, Vec::new());
    let policy = job.inputs.given.as_ref().expect("the optimal policy is found by a planner");
    while let Some(index) = queue.take() {
        let (run, objective) = (&job.runs[index], job.kind.objective(&job.runs[index]));
        let assessment = Assessment::new(&job.mdp, policy, run.gamma, run.planner.horizon, progress);
        let solution = match assessment.value(objective) {
            _ if progress.is_stopped() => break,
            Some(value) => {
                let q = job.outputs.values.then(|| assessment.q(objective)).flatten().unwrap_or_default();
                Solution::of(Status::Ok, Some(Greedy::following(&job.mdp, value, policy.clone()).keeping(job, q)))
            }
            None => Solution::of(Status::NotConverged, None),
        };
        solved.push((index, solution));
        job.count_finished(1, progress);
    }
    solved
}
