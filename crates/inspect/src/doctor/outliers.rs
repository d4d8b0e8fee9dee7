//! Sums up the measurements, and tells a slow host from a slow path between two.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;

use super::count;
use super::measuring::Measurement;

/// A host is slow if even its best pair is this many times worse than usual.
const SLOW_HOST: f64 = 2.0;
/// A pair is slow if it is this many times worse than the usual pair. Distance alone makes some difference.
const SLOW_PAIR: f64 = 3.0;
/// Among so few, one host is in half of the pairs or more.
const FEW_HOSTS: usize = 4;
const MOST_NAMED: usize = 20;

/// Latency or bandwidth, as a cost: more is worse.
struct Quantity {
    name: &'static str,
    cost: fn(&Measurement) -> f64,
    show: fn(f64) -> String,
}

const QUANTITIES: [Quantity; 2] = [
    Quantity { name: "latency", cost: |it| it.latency, show: |cost| format!("{cost:.1} µs") },
    Quantity { name: "bandwidth", cost: |it| it.bandwidth.recip(), show: |cost| format!("{:.0} MB/s", cost.recip()) },
];

/// The lower one, of an even number.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2]
}

/// Returns how many outliers there are.
pub fn write(measured: &[Measurement], names: &[&str], out: &mut dyn Write) -> Result<usize> {
    if measured.is_empty() {
        writeln!(out, "\nBetween hosts:\n  nothing is measured, since the job has one host")?;
        return Ok(0);
    }
    writeln!(out, "\nBetween hosts, for {}:", count(measured.len() / 2, "pair"))?;
    let mut outliers = Vec::new();
    for quantity @ Quantity { name, cost, show } in &QUANTITIES {
        // A pair is as bad as its worse direction.
        let mut pairs = BTreeMap::new();
        for it in measured {
            let worst: &mut f64 = pairs.entry([it.from.min(it.to), it.from.max(it.to)]).or_default();
            *worst = worst.max(cost(it));
        }
        let costs = || pairs.values().copied();
        let [best, usual, worst] =
            [costs().fold(f64::MAX, f64::min), median(costs()), costs().fold(0.0, f64::max)].map(show);
        writeln!(out, "  {name}: median {usual}, best {best}, worst {worst}")?;
        outliers.extend(find(&pairs, quantity, names));
    }
    outliers.sort_by(|one, other| other.0.total_cmp(&one.0));
    outliers.iter().take(MOST_NAMED).try_for_each(|(_, line)| writeln!(out, "  {line}"))?;
    if outliers.len() > MOST_NAMED {
        writeln!(out, "  and {} more, none of them worse than these", outliers.len() - MOST_NAMED)?;
    }
    Ok(outliers.len())
}

/// The outliers, each with how many times worse than usual it is.
fn find(
    pairs: &BTreeMap<[usize; 2], f64>,
    Quantity { name, show, .. }: &Quantity,
    names: &[&str],
) -> Vec<(f64, String)> {
    let mut bests = vec![f64::MAX; names.len()];
    pairs.iter().for_each(|(pair, &cost)| pair.iter().for_each(|&host| bests[host] = bests[host].min(cost)));
    let usual_pair = median(pairs.values().copied());
    let apart_from = |host| match names.len() {
        3..=FEW_HOSTS => median(pairs.iter().filter(|(pair, _)| !pair.contains(&host)).map(|(_, &cost)| cost)),
        _ => usual_pair,
    };
    let is_slow = |host: usize| bests[host] > SLOW_HOST * apart_from(host);
    let hosts = (0..names.len()).filter(|&host| is_slow(host)).map(|host| {
        let (its, usual) = (show(bests[host]), show(apart_from(host)));
        (
            bests[host] / apart_from(host),
            format!("{} is slow with every partner: {name} {its} at best, where {usual} is usual", names[host]),
        )
    });
    let paths =
        pairs.iter().filter(|&(pair, &cost)| cost > SLOW_PAIR * usual_pair && !pair.iter().any(|&host| is_slow(host)));
    let paths = paths.map(|(pair, &cost)| {
        let ([one, other], its, usual) = (pair.map(|host| names[host]), show(cost), show(usual_pair));
        (cost / usual_pair, format!("the path between {one} and {other} is slow: {name} {its}, where {usual} is usual"))
    });
    hosts.chain(paths).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines about outliers, when all of `hosts` have met, and `figures` gives each direction's.
    fn outliers(hosts: usize, figures: impl Fn(usize, usize) -> (f64, f64)) -> Vec<String> {
        let names = Vec::from_iter((0..hosts).map(|host| format!("n{host}")));
        let pairs = (0..hosts).flat_map(|from| (0..hosts).map(move |to| (from, to))).filter(|(from, to)| from != to);
        let measure =
            |(from, to)| Measurement { from, to, latency: figures(from, to).0, bandwidth: figures(from, to).1 };
        let (measured, mut text) = (Vec::from_iter(pairs.map(measure)), Vec::new());
        write(&measured, &Vec::from_iter(names.iter().map(String::as_str)), &mut text).unwrap();
        String::from_utf8(text).unwrap().lines().skip(4).map(|line| line.trim().to_owned()).collect()
    }

    #[test]
    fn a_host_that_sends_slowly_is_named_and_its_partners_are_not() {
        for hosts in [3, 4, 5, 40] {
            let said = outliers(hosts, |from, _| (2.0, if from == 1 { 1000.0 } else { 12_000.0 }));
            assert_eq!(said, ["n1 is slow with every partner: bandwidth 1000 MB/s at best, where 12000 MB/s is usual"]);
        }
    }

    #[test]
    fn a_slow_path_is_named_and_its_ends_are_not() {
        let said = outliers(6, |from, to| (if from + to == 9 { 50.0 } else { 2.0 }, 12_000.0));
        assert_eq!(said, ["the path between n4 and n5 is slow: latency 50.0 µs, where 2.0 µs is usual"]);
    }

    #[test]
    fn a_host_is_not_slow_for_being_alone_on_its_switch() {
        assert_eq!(outliers(17, |from, to| if from / 4 == to / 4 { (1.0, 12_000.0) } else { (2.5, 5000.0) }), [""; 0]);
    }

    #[test]
    fn only_the_worst_of_many_are_named() {
        let said = outliers(100, |from, _| (if from >= 75 { from as f64 } else { 2.0 }, 12_000.0));
        assert!(
            said.len() == MOST_NAMED + 1 && said[0].starts_with("n99 ") && said[MOST_NAMED].starts_with("and 5 more")
        );
    }
}
