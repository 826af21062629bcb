//! The core of risksweep under criterion: on one thread of each instruction set, and on the whole of each GPU.
//!
//! A name reads GROUP/PLATFORM/CASE, so `cargo bench -- 'backup.*avx2'` runs some. docs/benchmarks.md has the figures.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use risksweep::bench::{Fit, Gambles, Phase, Platform};
use risksweep::{Gpu, Isa, NetKind, Precision, Solution, Spec, Sweep};
use strum::VariantArray;

/// `on_thread` on the CPU, and on a GPU `on_multiprocessor` for each of those.
fn to_fill(platform: &Platform, on_thread: usize, on_multiprocessor: usize) -> usize {
    platform.multiprocessors().map_or(on_thread, |count| count * on_multiprocessor)
}

/// The overflow-safe `entropic` beside the naive `eeu`. An element is one backup or one update.
fn criteria(criterion: &mut Criterion, platforms: &[Platform]) {
    for (name, outcomes) in [("backup of 2", Some(2)), ("backup of 8", Some(8)), ("update", None)] {
        let mut group = criterion.benchmark_group(name);
        for platform in platforms {
            let lanes = to_fill(platform, 64, 2048);
            group.throughput(Throughput::Elements((lanes * Gambles::COUNT) as u64));
            for &precision in Precision::VARIANTS {
                for (rule, is_naive) in [("entropic", false), ("eeu", true)] {
                    let id = BenchmarkId::new(&platform.name, format!("{rule} {}", <&str>::from(precision)));
                    let mut probe = platform.criterion(Gambles { is_naive, precision, outcomes }, lanes).unwrap();
                    group.bench_function(id, |bencher| {
                        bencher.iter(|| probe.run().unwrap());
                        assert!(probe.sums().unwrap().iter().all(|sum| sum.is_finite()));
                    });
                }
            }
        }
    }
}

/// Whole runs on the 10×10 river with `entropic`. An element is a sweep of one run's 99 states, or a step of one run.
fn algorithms(criterion: &mut Criterion, platforms: &[Platform]) {
    type Elements = fn(&Solution) -> Option<u64>;
    let cases: [(_, _, _, Elements); 2] = [
        ("vi sweep", "algo=vi gamma=0.999 tolerance=1e-12 max-iterations=50", 128, |run| run.iterations),
        ("ql step", "algo=ql episodes=100 max-steps=100", 512, |run| run.steps),
    ];
    for (name, settings, on_multiprocessor, elements) in cases {
        let mut group = criterion.benchmark_group(name);
        for platform in platforms {
            let runs = to_fill(platform, 128, on_multiprocessor);
            let lambdas: Vec<_> =
                (0..runs).map(|run| (3.0 * (run as f64 + 0.5) / runs as f64 - 1.5).to_string()).collect();
            let threads = if platform.gpu.is_some() { "" } else { "threads=1" };
            for precision in ["f64", "f32"] {
                let (lambdas, backend) = (lambdas.join(","), &platform.settings);
                let words =
                    format!("{settings} lambda={lambdas} precision={precision} {backend} {threads} no-evaluate=true");
                let sweep = Sweep::new(Spec::parse(&words).unwrap()).unwrap();
                let rows = sweep.collect().unwrap().into_iter().flat_map(|group| group.rows);
                group.throughput(Throughput::Elements(rows.filter_map(|row| elements(&row.solution)).sum()));
                let id = BenchmarkId::new(&platform.name, precision);
                group.bench_function(id, |bencher| bencher.iter(|| sweep.collect().unwrap()));
            }
        }
    }
}

/// The CNN on all 100 states of the river. An element is one network's phase.
fn network(criterion: &mut Criterion, platforms: &[Platform]) {
    let (fit, mut group) = (Fit::new(NetKind::Cnn, 10), criterion.benchmark_group("cnn"));
    for platform in platforms {
        let copies = to_fill(platform, 1, 2);
        group.throughput(Throughput::Elements(copies as u64));
        for &timed in Phase::VARIANTS {
            let id = BenchmarkId::new(&platform.name, format!("{timed:?}").to_lowercase());
            group.bench_function(id, |bencher| {
                let mut probe = platform.network(&fit, copies).unwrap();
                // Adam needs a gradient. It then goes on with the same one, so that no filter dies and saves work.
                [Phase::Forward, Phase::Backward].into_iter().for_each(|phase| probe.run(phase).unwrap());
                let mut once = |_| {
                    if timed == Phase::Backward {
                        probe.run(Phase::Forward).unwrap();
                    }
                    let began = Instant::now();
                    probe.run(timed).unwrap();
                    began.elapsed()
                };
                bencher.iter_custom(|times| (0..times).map(&mut once).sum());
            });
        }
    }
}

fn main() {
    let mut platforms: Vec<_> = Isa::available().into_iter().map(Some).chain([None]).map(Platform::cpu).collect();
    match Gpu::all() {
        Ok(gpus) => platforms.extend(gpus.into_iter().map(|gpu| Platform::gpu(gpu).unwrap())),
        Err(reason) => eprintln!("No GPU is timed, since {reason}."),
    }
    platforms.iter().filter_map(|platform| platform.gpu.as_ref()).for_each(|gpu| eprintln!("Timing {gpu}."));
    let brief = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    let mut criterion = brief.sample_size(10).nresamples(10_000).configure_from_args();
    for benchmarks in [criteria, algorithms, network] {
        benchmarks(&mut criterion, &platforms);
    }
    criterion.final_summary();
}
