//! The request path without the server: decoding, the rules, the patch, and all three by pod size.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use pod_status_guard::{
    policy::{Policy, Webhook},
    rules::{self, RuleSet},
    webhook::admission::{self, Review, Subject, without_managed_fields},
};
use support::samples;

fn stages(criterion: &mut Criterion) {
    let policy = Policy::default();
    for (name, body) in [("healthy", samples::healthy()), ("repair", samples::needing_repair())] {
        let trimmed = without_managed_fields(body.as_bytes());
        let review = Review::decode(&trimmed).unwrap();
        let Subject::StatusWrite(write) = &review.subject else { panic!("{name} is not a status write") };
        assert_eq!(admission::decide(&review, &policy, Webhook::Mutate).patch.is_some(), name == "repair");

        let mut group = criterion.benchmark_group(name);
        group.bench_function("decode", |bencher| {
            bencher.iter(|| Review::decode(&without_managed_fields(black_box(body.as_bytes()))).is_ok())
        });
        group.bench_function("rules", |bencher| {
            bencher.iter(|| {
                rules::judge(
                    black_box(&write.stored),
                    write.incoming.sent(),
                    rules::Settings { enforced: RuleSet::ALL, namespace_opts_in: false },
                )
            })
        });
        group.bench_function("rules and patch", |bencher| {
            bencher.iter(|| admission::decide(black_box(&review), &policy, Webhook::Mutate))
        });
    }
}

fn sizes(criterion: &mut Criterion) {
    let policy = Policy::default();
    let mut group = criterion.benchmark_group("repair of every container");
    for count in [10, 100, 1000] {
        let body = samples::with_containers(&samples::needing_repair(), count);
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher
                .iter(|| admission::answer(black_box(body.as_bytes()), &policy, Webhook::Mutate, |_, _| {}));
        });
    }
}

criterion_group!(benches, stages, sizes);
criterion_main!(benches);
