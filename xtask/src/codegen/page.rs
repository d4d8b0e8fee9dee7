//! Writes `docs/functions.md`, the list of which C functions work.

use super::functions::{Function, Table};
use super::implementations::Built;

pub fn render(table: &Table, built: &Built) -> String {
    let (working, missing): (Vec<_>, Vec<_>) = table.standard.iter().partition(|f| built.find(f).is_some());
    let (extra, missing_extra): (Vec<_>, Vec<_>) = table.compatibility.iter().partition(|f| built.find(f).is_some());
    format!(
        "<!-- {} -->\n\n# C functions\n\n\
         The library exports all {} functions of the MPI 5.0 standard ABI, each with its `PMPI_` twin, so any program\n\
         links. {} of them work. Each of the others raises `MPI_ERR_UNSUPPORTED_OPERATION`, with its name in the message.\n\n\
         ## Working\n\n{}\n## Working, outside the standard ABI\n\n{}\n## Not implemented\n\n{}",
        super::NOTICE,
        table.standard.len(),
        working.len(),
        list(&working),
        list(&extra),
        list(&[missing, missing_extra].concat()),
    )
}

/// One line for each function, shared with its large-count twin.
fn list(functions: &[&Function]) -> String {
    let line = |forms: &[&Function]| {
        let names: Vec<_> = forms.iter().map(|function| format!("`MPI_{}`", function.name)).collect();
        format!("- {}\n", names.join(", "))
    };
    functions.chunk_by(|first, second| second.name.strip_suffix("_c") == Some(&first.name)).map(line).collect()
}
