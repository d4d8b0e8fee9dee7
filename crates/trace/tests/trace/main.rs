//! Drives the recorder, the writer and the report together, from simulated programs.

mod job;
mod profiling;
mod reporting;
mod writing;
