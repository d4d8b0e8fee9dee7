//! Writes the layers of `crates/translation`: Fortran, and the ABIs of MPICH and Open MPI.

mod c;
mod descriptors;
pub mod exports;
mod fortran;
mod table;
mod values;

use super::constants::Section;
use super::functions::{Parameter, Table};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub use table::Abi;

/// The types of handle that Fortran has too.
const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// The generated files, and their texts.
pub fn render(root: &Path, constants: &[Section], table: &Table) -> Result<Vec<(PathBuf, String)>> {
    let mut files = vec![
        ("vocabulary".to_owned(), values::vocabulary(constants)),
        ("c".to_owned(), c::render(table)),
        ("fortran".to_owned(), fortran::render(table)),
        ("bound_to_c".to_owned(), descriptors::render_bound_to_c(table)),
    ];
    for abi in Abi::read_all(root, constants)? {
        files.push((abi.name.to_owned(), values::render(&abi, constants)));
    }
    let folder = root.join("crates/translation/src/generated");
    let file = |(name, text)| (folder.join(format!("{name}.rs")), format!("// {}\n\n{text}", super::NOTICE));
    Ok(files.into_iter().map(file).collect())
}

/// How a layer passes one argument on: its type below, and the expression for it.
struct Argument(String, String);

impl Argument {
    fn new(kind: &str, value: impl Into<String>) -> Self {
        Self(kind.into(), value.into())
    }

    fn pointer(value: impl Into<String>) -> Self {
        Self::new("Pointer", value)
    }

    /// The converted copy that `holder` keeps during the call.
    fn held_by(holder: &str, arguments: &[&str]) -> Self {
        Self::pointer(format!("{holder}::new({}).pointer()", arguments.join(", ")))
    }

    /// A pointer to one value or to `length`, which `conversion` converts in the direction that the table gives.
    fn converted(parameter: &Parameter, conversion: &str, place: &str, length: Option<&str>) -> Self {
        let holder = match (length, parameter.is_const, parameter.is_inout) {
            (None, true, _) => "Input",
            // A status is changed field by field, and never read.
            (None, _, true) if parameter.base != "Status" => "Update",
            (None, ..) => "Output",
            (Some(_), true, _) => "Array",
            (Some(_), _, true) => "Requests",
            (Some(_), ..) => "Outputs",
        };
        Self::held_by(holder, &[&[conversion, place], length.as_slice()].concat())
    }
}

/// The call of `symbol`, which is an expression that gives a string.
fn call(symbol: &str, returns: &str, arguments: impl IntoIterator<Item = Argument>) -> String {
    let arguments: String =
        arguments.into_iter().map(|Argument(kind, value)| format!(",\n        {kind} = {value}")).collect();
    format!("call!({symbol} => {returns}{arguments})")
}

/// The field of `Shape` that gives the length of an array of datatypes in `MPI_Alltoallw` and its like.
fn length_of_types(function: &str, array: &str) -> &'static str {
    match (function.contains("eighbor"), array) {
        (false, _) => "peers",
        (true, "sendtypes") => "destinations",
        (true, _) => "sources",
    }
}

/// The type of handle that a function with callbacks or attributes is about.
fn object_of(function: &str) -> &'static str {
    let kinds =
        [("Type", "DatatypeHandle"), ("Win", "WinHandle"), ("File", "FileHandle"), ("Session", "SessionHandle")];
    kinds.into_iter().find(|(start, _)| function.starts_with(start)).map_or("CommHandle", |(_, handle)| handle)
}
