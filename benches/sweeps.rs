//! Whole sweeps through the library, in updates or sweeps of the model a second. `cargo bench -- ql/` picks some.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use risksweep::{Gpu, Isa, Spec, Sweep};

const SWEEPS: [(&str, &str); 4] = [
    ("vi", "lambda=-1.5:1.5:0.0003"),
    ("vi-damped", "lambda=-1.5:1.5:0.003"),
    ("ql", "lambda=-1.45:1.45:0.1 seeds=64 episodes=300 max-steps=10000"),
    ("ql-replay", "lambda=-1.45:1.45:0.1 seeds=32 episodes=30"),
];

/// Times the sweep of these `name=value` words.
fn time(criterion: &mut Criterion, group: &str, name: &str, words: &str) {
    let mut settings = words.split_whitespace().filter_map(|word| word.split_once('='));
    let spec = settings.try_fold(Spec::default(), |spec, (name, text)| spec.with(name, text));
    let sweep = spec.and_then(Sweep::new).unwrap();
    let rows = sweep.collect().unwrap().into_iter().flat_map(|rows| rows.rows);
    let work = rows.filter_map(|row| row.solution.updates.or(row.solution.iterations)).sum();
    let mut group = criterion.benchmark_group(group);
    group.sample_size(10).throughput(Throughput::Elements(work));
    group.bench_function(name, |bencher| bencher.iter(|| sweep.collect().unwrap()));
}

fn backends(criterion: &mut Criterion) {
    let sets = Isa::available().into_iter().map(<&str>::from).map(|isa| (isa, format!("backend=cpu isa={isa}")));
    let gpu = Gpu::all().is_ok().then(|| ("cuda", "backend=cuda".into()));
    for (backend, chosen) in sets.chain(gpu) {
        for (algo, sweep) in SWEEPS {
            for precision in ["f64", "f32"] {
                let words = format!("algo={algo} {sweep} {chosen} precision={precision} no-evaluate=true");
                time(criterion, algo, &format!("{backend}/{precision}"), &words);
            }
        }
    }
}

fn criteria(criterion: &mut Criterion) {
    for name in ["neutral", "entropic", "eeu", "eeu-trunc", "etd", "etd-trunc", "sitd"] {
        let lambda = if name == "neutral" { "" } else { "lambda=-0.1" };
        let words = format!("algo=ql criterion={name} {lambda} seeds=1024 episodes=300 no-evaluate=true backend=cpu");
        time(criterion, "criterion", name, &words);
    }
}

criterion_group!(benches, backends, criteria);
criterion_main!(benches);
