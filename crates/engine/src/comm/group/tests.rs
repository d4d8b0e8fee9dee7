use super::*;
use crate::base::ErrorClass;

fn group(members: &[u32]) -> Group {
    Group::of(members.iter().copied().map(PeerId))
}

fn members(group: &Group) -> Vec<u32> {
    group.peers().map(|peer| peer.0).collect()
}

/// Some of the numbers below `limit`: a run, or any in any order.
fn sample(random: &mut fastrand::Rng, limit: u32) -> Vec<u32> {
    let mut all: Vec<u32> = (random.u32(0..=limit / 2)..limit).collect();
    if random.bool() {
        random.shuffle(&mut all);
    }
    all.truncate(random.usize(0..=all.len()));
    all
}

#[test]
fn operations_agree_with_searching_lists() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let limit = random.u32(0..10);
        let (left, right) = (sample(&mut random, limit), sample(&mut random, limit));
        let (ours, theirs) = (group(&left), group(&right));
        let (both, only_left): (Vec<u32>, Vec<u32>) = left.iter().partition(|member| right.contains(member));
        assert_eq!(members(&ours.intersection(&theirs)), both);
        assert_eq!(members(&ours.difference(&theirs)), only_left);
        assert_eq!(members(&theirs.union(&ours)), [&right[..], &only_left].concat());
        let alike = if both.len() == left.len().max(right.len()) { Comparison::Similar } else { Comparison::Unequal };
        assert_eq!(ours.compare(&theirs), if left == right { Comparison::Identical } else { alike });
        for (rank, member) in (0..).zip(&left) {
            let expected = right.iter().position(|other| other == member).map(|rank| Rank(rank as u32));
            assert_eq!(ours.translate(Rank(rank), &theirs), Ok(expected));
        }

        let ranks = sample(&mut random, ours.size());
        let chosen: Vec<u32> = ranks.iter().map(|&rank| left[rank as usize]).collect();
        let rest: Vec<u32> = left.iter().copied().filter(|member| !chosen.contains(member)).collect();
        assert_eq!(members(&ours.include(ranks.iter().copied().map(Rank)).unwrap()), chosen);
        assert_eq!(members(&ours.exclude(ranks.into_iter().map(Rank)).unwrap()), rest);
    }
}

#[test]
fn a_range_gives_the_ranks_that_a_loop_visits() {
    let all = Group::run(0, 6);
    for (first, last, stride) in (0..1000).map(|digits| (digits / 100 - 2, digits / 10 % 10 - 2, digits % 10 - 5)) {
        let within = |rank: &i32| stride != 0 && if stride > 0 { *rank <= last } else { *rank >= last };
        let visited: Vec<i32> = (0..).map(|step| first + step * stride).take_while(within).collect();
        let expected = match &visited[..] {
            [] => Err(ErrorClass::Arg),
            ranks if ranks.iter().any(|rank| !(0..6).contains(rank)) => Err(ErrorClass::Rank),
            ranks => Ok(ranks.iter().map(|&rank| rank as u32).collect()),
        };
        let range = RankRange { first, last, stride };
        let found = all.include_ranges([range]).map(|group| members(&group)).map_err(|error| error.class());
        assert_eq!(found, expected, "{range:?}");
    }
}

#[test]
fn bad_ranks_are_named() {
    let ours = group(&[7, 3, 5]);
    let message = |result: Result<Group>| result.unwrap_err().to_string();
    assert_eq!(message(ours.include([2, 0, 2].map(Rank))), "rank 2 is given twice");
    assert_eq!(message(ours.exclude([Rank(u32::MAX)])), "there is no rank -1 in a group of 3");
    assert_eq!(message(ours.include(std::iter::repeat(Rank(1)))), "rank 1 is given twice");
    let endless = RankRange { first: 0, last: i32::MAX, stride: 1 };
    assert_eq!(message(ours.exclude_ranges([endless])), "there is no rank 3 in a group of 3");
}

#[test]
fn large_groups_are_within_reach() {
    let size = 200_000;
    let all = Group::run(0, size as u32);
    let reversed = all.include_ranges([RankRange { first: size - 1, last: 0, stride: -1 }]).unwrap();
    let odd = reversed.exclude_ranges([RankRange { first: 1, last: size, stride: 2 }]).unwrap();
    assert_eq!(odd.size(), 100_000);
    assert_eq!(odd.union(&reversed).compare(&reversed), Comparison::Similar);
}
