//! Which of a host's GPUs each rank sees.

use anyhow::{Context, Result, ensure};
use std::ops::RangeInclusive;
use std::process::{Command, Stdio};

/// What tells CUDA which GPUs a process may use.
pub const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// One GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    /// As [`VISIBLE`] names it.
    name: String,
    /// The processors on its side of the host. Empty if the system will not say.
    near: Vec<RangeInclusive<usize>>,
}

/// This host's GPUs, or those of them that `visible` allows.
pub fn find(visible: Option<&str>) -> Result<Vec<Gpu>> {
    // It comes with the driver, and leaves out the GPUs that a scheduler or a container has taken away.
    let mut command = Command::new("nvidia-smi");
    command.args(["--query-gpu=uuid,pci.bus_id", "--format=csv,noheader"]).stdin(Stdio::null());
    let output = command.output().context("this host has no NVIDIA driver, or its nvidia-smi cannot be run")?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "nvidia-smi says: {}", text.lines().next().unwrap_or("nothing").trim());
    let gpu = |(name, bus): (&str, &str)| Gpu { name: name.trim().into(), near: near(bus.trim()).unwrap_or_default() };
    let all: Vec<Gpu> = text.lines().filter_map(|line| line.split_once(',')).map(gpu).collect();
    Ok(match visible {
        Some(visible) => allowed(&all, visible),
        None => all,
    })
}

fn near(bus: &str) -> Option<Vec<RangeInclusive<usize>>> {
    // The kernel writes the domain with as few as four digits.
    let (domain, rest) = bus.split_once(':')?;
    let address = format!("{:04x}:{}", u32::from_str_radix(domain, 16).ok()?, rest.to_ascii_lowercase());
    let list = std::fs::read_to_string(format!("/sys/bus/pci/devices/{address}/local_cpulist")).ok()?;
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').map(range).collect()
}

/// As in CUDA, the list ends at the first entry that names no GPU. Entries keep their spelling, so that no rank gets
/// a GPU that CUDA would not have given it.
fn allowed(all: &[Gpu], visible: &str) -> Vec<Gpu> {
    let named = |name: &str| {
        let near = match name.parse::<usize>() {
            Ok(index) => all.get(index)?.near.clone(),
            Err(_) if name.starts_with("MIG-") => Vec::new(),
            Err(_) => all.iter().find(|gpu| name.starts_with("GPU-") && gpu.name.starts_with(name))?.near.clone(),
        };
        Some(Gpu { name: name.into(), near })
    };
    visible.split(',').map(str::trim).map_while(named).collect()
}

/// The value of [`VISIBLE`] for each rank, given its processors. No GPU is shared while another is free.
pub fn deal(gpus: &[Gpu], per_rank: usize, ranks: &[Vec<usize>]) -> Result<Vec<String>> {
    ensure!(gpus.len() >= per_rank, "the job may use {} of this host's GPUs", gpus.len());
    let mut dealt: Vec<Vec<usize>> = vec![Vec::new(); ranks.len()];
    while dealt.iter().any(|own| own.len() < per_rank) {
        let mut free: Vec<usize> = (0..gpus.len()).collect();
        // A rank takes a far GPU only once the ranks near that one have had their choice.
        for must_be_near in [true, false] {
            for (own, processors) in dealt.iter_mut().zip(ranks) {
                let is_near = |gpu: &Gpu| gpu.near.iter().any(|range| processors.iter().any(|it| range.contains(it)));
                free.retain(|&gpu| {
                    let takes = own.len() < per_rank && !own.contains(&gpu) && (!must_be_near || is_near(&gpus[gpu]));
                    own.extend(takes.then_some(gpu));
                    !takes
                });
            }
        }
    }
    Ok(dealt.iter().map(|own| own.iter().map(|&gpu| &*gpus[gpu].name).collect::<Vec<_>>().join(",")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Socket N has the processors 10 N to 10 N + 9.
    fn gpus(sockets: &[usize]) -> Vec<Gpu> {
        let gpu = |(index, socket)| Gpu { name: format!("GPU-{index}"), near: vec![10 * socket..=10 * socket + 9] };
        sockets.iter().copied().enumerate().map(gpu).collect()
    }

    fn layout(sockets: &[usize], per_rank: usize, processors: &[usize]) -> String {
        let ranks: Vec<_> = processors.iter().map(|&processor| vec![processor]).collect();
        deal(&gpus(sockets), per_rank, &ranks).unwrap().join(" ").replace("GPU-", "")
    }

    #[test]
    fn ranks_get_the_nearest_gpus_and_share_only_when_they_must() {
        assert_eq!(layout(&[1, 1, 0, 0], 1, &[0, 5, 10, 15]), "2 3 0 1");
        assert_eq!(layout(&[0, 1, 0, 1], 2, &[0, 10]), "0,2 1,3");
        assert_eq!(layout(&[0, 1, 2], 1, &[0, 1, 10]), "0 2 1");
        assert_eq!(layout(&[1, 0], 1, &[0, 1, 10, 11]), "1 1 0 0");
        assert_eq!(layout(&[0, 1], 1, &[0, 1]), "0 1");
        assert_eq!(layout(&[0, 0, 0], 2, &[0, 1]), "0,1 2,0");
    }

    #[test]
    fn unbound_ranks_take_gpus_in_order() {
        assert_eq!(deal(&gpus(&[1, 0]), 1, &[vec![], vec![], vec![]]).unwrap(), ["GPU-0", "GPU-1", "GPU-0"]);
    }

    #[test]
    fn only_visible_gpus_are_dealt() {
        let all = gpus(&[0, 1, 2]);
        let seen = |visible| allowed(&all, visible).into_iter().map(|gpu| (gpu.name, gpu.near)).collect::<Vec<_>>();
        assert_eq!(seen("2, GPU-1,7,0"), [("2".into(), vec![20..=29]), ("GPU-1".into(), vec![10..=19])]);
        assert_eq!((seen(""), seen("-1"), seen("MIG-a")), (vec![], vec![], vec![("MIG-a".into(), vec![])]));
    }
}
