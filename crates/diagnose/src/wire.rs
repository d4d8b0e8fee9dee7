//! What ranks and the monitor say to each other.

use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// From the monitor to a rank.
#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    /// What do you wait for?
    Status,
}

/// From a rank to the monitor.
#[derive(Debug, Serialize, Deserialize)]
pub enum Remark {
    /// The answer to [`Question::Status`].
    Status(String),
    /// The program is at fault.
    Fault(String),
    /// Records of a trace.
    Trace(Vec<u8>),
}
