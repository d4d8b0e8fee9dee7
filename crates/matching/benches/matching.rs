//! The cost of queueing an entry and matching it, by depth and order.
#![allow(missing_docs, reason = "criterion's macros declare a public function")]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rankwire_matching::{ContextId, Envelope, Matcher, Pattern, Rank, Tag};

fn envelope(tag: u32) -> Envelope {
    Envelope { context: ContextId(3), source: black_box(Rank(1)), tag: Tag(tag) }
}

fn pattern(source: Option<Rank>, tag: u32) -> Pattern {
    Pattern { context: ContextId(3), source, tag: Some(Tag(black_box(tag))) }
}

fn matching(criterion: &mut Criterion) {
    for (name, reversed) in [("in-order", false), ("reversed", true)] {
        let mut group = criterion.benchmark_group(name);
        for depth in [1, 4096, 262_144] {
            let order = |n| if reversed { depth - 1 - n } else { n };
            let mut matcher = Matcher::<u32, u32>::new();
            group.throughput(Throughput::Elements(depth.into()));
            group.bench_function(BenchmarkId::new("posted", depth), |bencher| {
                bencher.iter(|| {
                    (0..depth).for_each(|n| _ = matcher.post(pattern(Some(Rank(1)), n), n));
                    (0..depth).for_each(|n| assert!(matcher.take_receive(&envelope(order(n))).is_some()));
                });
            });
            for (name, source) in [("unexpected", Some(Rank(1))), ("any-source", None)] {
                group.bench_function(BenchmarkId::new(name, depth), |bencher| {
                    bencher.iter(|| {
                        (0..depth).for_each(|n| _ = matcher.push_message(envelope(n), n));
                        (0..depth).for_each(|n| assert!(matcher.take_message(&pattern(source, order(n))).is_some()));
                    });
                });
            }
        }
    }
}

criterion_group!(benches, matching);
criterion_main!(benches);
