//! The parts that need no device, on described ports.
