//! What a program may ask about the library, the process and the machine: versions, names and time.

use crate::abi::*;
use crate::argument::write_string;
use crate::calls::object::info;
use crate::failure::Result;
use rankwire_objects::{environment, hardware};
use rustix::time::{ClockId, Timespec, clock_getres};

pub(crate) use environment::wall_time as wtime;

pub(crate) fn get_version(version: &Cell<c_int>, subversion: &Cell<c_int>) -> Result {
    version.set(VERSION);
    subversion.set(SUBVERSION);
    Ok(())
}

pub(crate) fn get_library_version(version: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    length.set(write_string(version, concat!("Rankwire ", env!("CARGO_PKG_VERSION"))));
    Ok(())
}

pub(crate) fn get_processor_name(name: &[Cell<c_char>], length: &Cell<c_int>) -> Result {
    length.set(write_string(name, environment::processor_name()));
    Ok(())
}

pub(crate) fn wtick() -> f64 {
    let Timespec { tv_sec, tv_nsec } = clock_getres(ClockId::Monotonic);
    tv_sec as f64 + tv_nsec as f64 * 1e-9
}

pub(crate) fn get_hw_resource_info(resources: &Cell<InfoHandle>) -> Result {
    resources.set(info::create(hardware::resources()?));
    Ok(())
}
