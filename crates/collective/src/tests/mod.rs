//! Runs the schedules of all ranks in one process, and compares them with a serial oracle.

mod costs;
mod faults;
mod interpreter;
mod oracle;
mod refusals;
mod results;
mod scale;
