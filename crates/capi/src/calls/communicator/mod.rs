//! Communicators, their groups and their topologies.

pub(crate) mod cartesian;
pub(crate) mod construction;
pub(crate) mod dynamic;
pub(crate) mod graphs;
pub(crate) mod groups;
pub(crate) mod membership;
