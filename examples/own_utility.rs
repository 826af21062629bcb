//! The utility-shortfall rule with a utility of one's own: `cargo run --release --example own_utility`.

use risksweep::{Algo, Criterion, Env, Sweep, Utility};

/// Losses loom larger, and more so as they grow. λ < 0 sets by how much.
fn loss_averse(delta: f64, lambda: f64) -> f64 {
    if delta < 0.0 { delta + lambda * delta * delta } else { delta }
}

fn main() -> risksweep::Result<()> {
    let results = Sweep::on(Env::River)
        .algo([Algo::Vi, Algo::Ql])
        .criterion(Criterion::Shortfall)
        .lambda([0.0, -0.02, -0.1])
        .options(|options| options.utility = Some(Utility { name: "loss-averse", function: loss_averse }))
        .run()?;
    for group in results.groups() {
        let (settings, row) = (&group.settings, &group.rows[0]);
        println!(
            "{:?} at λ = {}: {:?} safe steps, regret {:?}",
            settings.algo,
            settings.lambda,
            row.measure("safe_steps"),
            row.regret()
        );
    }
    Ok(())
}
