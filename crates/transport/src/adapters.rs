//! Finds the host's RDMA adapters from a few of the kernel's files, with no library.

use std::path::Path;
use std::string::String;
use std::vec::Vec;
use std::{fmt, fs};

/// An adapter that has an active port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Adapter {
    /// The kind of network, if libibverbs drives it slowly or not at all: EFA, Slingshot or Omni-Path.
    pub needs_libfabric: Option<&'static str>,
    /// The kernel's name for it.
    pub name: String,
}

impl fmt::Display for Adapter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.name)?;
        self.needs_libfabric.map_or(Ok(()), |network| write!(out, " ({network})"))
    }
}

/// Those of this host.
pub fn active_adapters() -> Vec<Adapter> {
    read_adapters(Path::new("/sys/class"))
}

fn read_adapters(classes: &Path) -> Vec<Adapter> {
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_active =
        |port: fs::DirEntry| fs::read_to_string(port.path().join("state")).is_ok_and(|state| state.contains("ACTIVE"));
    // Whether the link of one of these is up, only libfabric tells.
    let slingshot = list(&classes.join("cxi")).map(|device| (device, Some("Slingshot")));
    let others = list(&classes.join("infiniband")).filter(|device| list(&device.path().join("ports")).any(is_active));
    let others = others.map(|device| {
        // udev renames devices, so only the driver tells what they are.
        let driver = fs::read_link(device.path().join("device/driver")).unwrap_or_default();
        match driver.file_name().and_then(|name| name.to_str()) {
            Some("efa") => (device, Some("EFA")),
            Some("hfi1") => (device, Some("Omni-Path")),
            _ => (device, None),
        }
    });
    let name = |device: fs::DirEntry| device.file_name().to_string_lossy().into_owned();
    let all = slingshot.chain(others).map(|(device, needs_libfabric)| Adapter { name: name(device), needs_libfabric });
    let mut all: Vec<Adapter> = all.collect();
    all.sort();
    all
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::ToString;

    use super::*;

    #[test]
    fn adapters_are_known_by_their_drivers_and_only_if_they_are_up() {
        let classes = tempfile::tempdir().unwrap();
        assert_eq!(read_adapters(classes.path()), []);
        fs::create_dir_all(classes.path().join("cxi/cxi0")).unwrap();
        for (name, driver, state) in [
            ("rdmap0s6", "efa", "4: ACTIVE"),
            ("hfi1_0", "hfi1", "4: ACTIVE"),
            ("hfi1_1", "hfi1", "1: DOWN"),
            ("mlx5_0", "mlx5_core", "4: ACTIVE"),
        ] {
            let device = classes.path().join("infiniband").join(name);
            ["device", "ports/1"].iter().for_each(|folder| fs::create_dir_all(device.join(folder)).unwrap());
            std::os::unix::fs::symlink(format!("../bus/pci/drivers/{driver}"), device.join("device/driver")).unwrap();
            fs::write(device.join("ports/1/state"), format!("{state}\n")).unwrap();
        }
        let found: Vec<String> = read_adapters(classes.path()).iter().map(Adapter::to_string).collect();
        assert_eq!(found, ["mlx5_0", "rdmap0s6 (EFA)", "hfi1_0 (Omni-Path)", "cxi0 (Slingshot)"]);
    }
}
