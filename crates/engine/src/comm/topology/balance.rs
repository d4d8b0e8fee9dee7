//! Chooses the shape of a grid.

use crate::base::{Result, refuse};

/// `MPI_Dims_create`: replaces the zeros in `sizes`, largest first, so that the product of all is `nodes`.
///
/// The largest and the smallest of the new sizes are as close as can be. Among such choices the smallest is
/// greatest, then the second smallest, and so on, as in MPICH.
pub fn dims_create(nodes: u32, sizes: &mut [u32]) -> Result<()> {
    if nodes == 0 {
        refuse!(Arg, "a grid needs at least 1 node, and was given 0");
    }
    let mut rest = nodes;
    for (axis, &size) in sizes.iter().enumerate().filter(|(_, size)| **size != 0) {
        if !rest.is_multiple_of(size) {
            refuse!(
                Dims,
                "the given sizes do not divide {nodes} nodes: {size}, in dimension {axis}, does not divide {rest}"
            );
        }
        rest /= size;
    }
    let free = sizes.iter().filter(|&&size| size == 0).count();
    if free == 0 && rest != 1 {
        refuse!(Dims, "the given sizes make a grid of {} nodes, not {nodes}, and none is left to choose", nodes / rest);
    }
    let mut factors = balanced_factors(rest, free).into_iter();
    sizes.iter_mut().filter(|size| **size == 0).for_each(|size| *size = factors.next().unwrap_or(1));
    Ok(())
}

/// At most `count` factors, largest first; any others are 1.
fn balanced_factors(number: u32, count: usize) -> Vec<u32> {
    let primes = prime_factors(number);
    if count >= primes.len() {
        return primes;
    }
    let mut divisors = vec![1];
    for prime in &primes {
        divisors.extend(divisors.clone().into_iter().map(|divisor| divisor * prime));
        divisors.sort_unstable();
        divisors.dedup();
    }
    let mut search = Search { primes, divisors, chosen: Vec::new(), best: Vec::new(), best_spread: u32::MAX };
    search.extend(number, count as u32);
    search.best
}

/// Largest first, with repeats.
fn prime_factors(mut number: u32) -> Vec<u32> {
    let (mut primes, mut trial) = (Vec::new(), 2);
    while trial <= number / trial {
        if number.is_multiple_of(trial) {
            primes.push(trial);
            number /= trial;
        } else {
            trial += 1;
        }
    }
    primes.extend((number > 1).then_some(number));
    primes.reverse();
    primes
}

/// Visits every falling list of factors, but for those that are sure to spread wider than the best so far.
struct Search {
    primes: Vec<u32>,
    divisors: Vec<u32>,
    chosen: Vec<u32>,
    best: Vec<u32>,
    best_spread: u32,
}

impl Search {
    /// Tries the ways to end `chosen` with `count` factors of `rest`.
    fn extend(&mut self, rest: u32, count: u32) {
        if count == 0 {
            let spread = self.chosen[0] - self.chosen[self.chosen.len() - 1];
            if spread < self.best_spread || self.chosen.iter().rev().gt(self.best.iter().rev()) {
                self.best_spread = spread;
                self.best.clone_from(&self.chosen);
            }
            return;
        }
        // The next factor is the largest of those to come, so it is at least their mean and any prime in them.
        let prime = self.primes.iter().copied().find(|&prime| rest.is_multiple_of(prime)).unwrap_or(1);
        let start = self.divisors.partition_point(|&factor| factor < prime || power(factor, count) < rest.into());
        let ceiling = self.chosen.last().map_or(rest, |&previous| previous.min(rest));
        for place in start..self.divisors.partition_point(|&factor| factor <= ceiling) {
            let factor = self.divisors[place];
            if !rest.is_multiple_of(factor) {
                continue;
            }
            // To do as well, every factor must reach this. A larger choice here only makes that harder.
            let floor = self.chosen.first().unwrap_or(&factor).saturating_sub(self.best_spread);
            if factor < floor {
                continue;
            }
            if power(floor, count - 1) > (rest / factor).into() {
                break;
            }
            self.chosen.push(factor);
            self.extend(rest / factor, count - 1);
            self.chosen.pop();
        }
    }
}

fn power(base: u32, exponent: u32) -> u64 {
    u64::from(base).saturating_pow(exponent)
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;
    use crate::base::ErrorClass;

    fn filled(nodes: u32, sizes: &[u32]) -> Result<Vec<u32>, ErrorClass> {
        let mut sizes = sizes.to_vec();
        dims_create(nodes, &mut sizes).map(|()| sizes).map_err(|error| error.class())
    }

    fn all_factorisations(number: u32, count: usize, ceiling: u32) -> Vec<Vec<u32>> {
        if count == 0 {
            return if number == 1 { vec![vec![]] } else { vec![] };
        }
        let starting_with = |first| {
            all_factorisations(number / first, count - 1, first)
                .into_iter()
                .map(move |rest| [vec![first], rest].concat())
        };
        (1..=ceiling.min(number)).filter(|&first| number.is_multiple_of(first)).flat_map(starting_with).collect()
    }

    #[test]
    fn the_choice_is_the_best_of_all_factorisations() {
        for nodes in (1..=1500).chain([5040, 5616, 20160, 55440, 65536]) {
            for count in 1..=7 {
                let all = all_factorisations(nodes, count, nodes);
                let rising = |sizes: &[u32]| sizes.iter().rev().copied().collect::<Vec<_>>();
                let best = all.into_iter().min_by_key(|sizes| (sizes[0] - sizes[count - 1], Reverse(rising(sizes))));
                assert_eq!(filled(nodes, &vec![0; count]).ok(), best);
            }
        }
    }

    #[test]
    fn the_largest_and_most_divisible_numbers_are_within_reach() {
        for nodes in [2_095_133_040, 1_837_835_999, 2_147_483_647, 1 << 30, 2_090_188_800, 1009 << 20, u32::MAX] {
            for count in (1..=33).chain([1000]) {
                let sizes = filled(nodes, &vec![0; count]).unwrap();
                assert_eq!(sizes.iter().product::<u32>(), nodes);
                assert!(sizes.iter().rev().is_sorted());
            }
        }
    }

    #[test]
    fn given_sizes_stay_and_must_fit() {
        assert_eq!(filled(6, &[0, 3, 0]), Ok(vec![2, 3, 1]));
        assert_eq!(filled(1, &[]), Ok(vec![]));
        for (nodes, sizes) in [(7, &[0, 3, 0][..]), (12, &[2, 3]), (2, &[]), (65536, &[65536, 65536, 0])] {
            assert_eq!(filled(nodes, sizes), Err(ErrorClass::Dims));
        }
    }
}
