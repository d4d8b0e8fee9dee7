//! Makes one page of a trace.

use std::path::Path;

use crate::Error;

/// The page for the trace at `path`, as HTML that needs no other file.
pub fn report(path: impl AsRef<Path>) -> Result<String, Error> {
    Err(Error::Format { path: path.as_ref().into(), fault: "reports are not implemented".into() })
}
