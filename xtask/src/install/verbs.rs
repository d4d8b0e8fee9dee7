//! The transport `verbs` is installed wherever it can be built. It needs nothing more on the hosts that do not use it.

use crate::cargo::Build;
use std::process::Command;

/// What this machine lacks for building the feature `verbs`, as far as pkg-config can tell.
pub fn missing_library() -> Option<&'static str> {
    let found = Command::new("pkg-config").args(["--exists", "libibverbs", "librdmacm"]).status();
    (!found.is_ok_and(|status| status.success())).then_some(NEEDS)
}

const NEEDS: &str = "verbs needs the Debian packages libibverbs-dev, librdmacm-dev, libclang-dev and pkg-config";

/// Leaves a build alone that names `verbs`, or all its transports.
pub fn add_if_possible(build: &mut Build) {
    if build.no_default_features || build.features.iter().any(|name| name == "verbs") {
        return;
    }
    // Only trying shows whether libclang is found, and whether the headers are recent enough.
    if missing_library().is_none() && build.can_build("rankwire-transport-verbs", "device") {
        build.add_features("verbs");
    } else {
        eprintln!("rankwire: InfiniBand and RoCE adapters are left out; {NEEDS}, with rdma-core 35 or later");
    }
}
