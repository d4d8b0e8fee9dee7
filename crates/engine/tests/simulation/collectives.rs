//! Blocking collectives.

use std::cell::Cell;

use crate::WORLD;
use crate::cluster::{Cluster, clusters};
use crate::oracle::{Call, KINDS, barrier, call};
use crate::scheduler::dawdle;

fn check(cluster: Cluster, calls: &[Call]) {
    cluster.run(|engine, _| {
        calls.iter().try_for_each(|call| {
            dawdle();
            call.check(engine, WORLD)
        })
    });
}

#[test]
fn blocking_collectives_agree_with_the_oracle() {
    for cluster in clusters() {
        let (mut rng, counts) = (cluster.rng(), if cluster.size > 8 { &[2][..] } else { &[0, 1, 6, 7, 40] });
        let cases = (0..KINDS).flat_map(|kind| counts.iter().map(move |&count| (kind, count)));
        let mut calls: Vec<Call> = cases.map(|(kind, count)| call(cluster.size, kind, count, &mut rng)).collect();
        rng.shuffle(&mut calls);
        check(cluster, &calls);
    }
}

#[test]
fn blocking_collectives_of_long_data_agree_with_the_oracle() {
    for cluster in clusters().filter(|cluster| cluster.size == 5) {
        let mut rng = cluster.rng();
        let cases = [(1, 16_384), (2, 2500), (3, 2500), (4, 2500), (5, 600), (8, 600), (9, 600)];
        check(cluster, &cases.map(|(kind, count)| call(cluster.size, kind, count, &mut rng)));
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    for cluster in clusters() {
        let entered = vec![Cell::new(0); 10];
        cluster.run(|engine, _| {
            for count in &entered {
                dawdle();
                count.set(count.get() + 1);
                barrier(engine, WORLD)?;
                assert_eq!(count.get(), cluster.size);
            }
            Ok(())
        });
    }
}
