//! The CNN's training step on 100 distinct, dense pictures, where no shortcut applies, with a run on every core.
//! Prints a JSON line for each instruction set.

fn main() {
    for isa in risksweep::Isa::available() {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let rates = std::thread::scope(|scope| {
            let workers: Vec<_> =
                (0..threads).map(|_| scope.spawn(move || risksweep::bench::plain_step(isa))).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).collect::<Vec<_>>()
        });
        let (steps, peak) = rates.iter().fold((0.0, 0.0), |sum, rate| (sum.0 + rate.steps, sum.1 + rate.peak_flops));
        let share = steps * risksweep::bench::FLOPS_PER_STEP / peak;
        let isa = <&str>::from(isa);
        println!(
            r#"{{"isa": "{isa}", "per_second": {steps:.0}, "peak_flops": {peak:.3e}, "share_of_peak": {share:.3}}}"#
        );
    }
}
