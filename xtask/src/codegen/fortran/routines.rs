//! Which functions of the table Fortran has, and what their buffers are. The library's entries follow the same rules.

use crate::codegen::functions::{self, Function, Parameter, Table};
use std::sync::LazyLock;

static ONLY_IN_FORTRAN: LazyLock<Table> =
    LazyLock::new(|| functions::parse("[standard]\nF_sync_reg(void *buf)").expect("the row is well formed"));

/// Deprecated before `mpi_f08` existed, and so never in it.
const MPI_1_ATTRIBUTES: [&str; 5] = ["Attr_delete", "Attr_get", "Attr_put", "Keyval_create", "Keyval_free"];

/// The functions of C that Fortran has too: not the tool interface, nor what converts to and from C.
pub fn shared_with_c(table: &Table) -> impl Iterator<Item = &Function> {
    table.exported().filter(|function| {
        let is_c_status = function.parameters.iter().any(|parameter| parameter.name == "c_status");
        !(function.name.starts_with("T_") || function.served_by.starts_with("handle_") || is_c_status)
    })
}

fn in_fortran(table: &Table) -> impl Iterator<Item = &Function> {
    shared_with_c(table).chain(&ONLY_IN_FORTRAN.standard)
}

pub fn in_mpi(table: &Table) -> impl Iterator<Item = &Function> {
    in_fortran(table).filter(|function| !has_large_counts(function))
}

pub fn in_f08(table: &Table) -> impl Iterator<Item = &Function> {
    in_fortran(table).filter(|function| {
        let is_removed = table.compatibility.iter().any(|old| old.name == function.name);
        (!is_removed || function.name.starts_with("Status_")) && !MPI_1_ATTRIBUTES.contains(&&*function.name)
    })
}

pub fn has_large_counts(function: &Function) -> bool {
    function.name.ends_with("_c")
}

/// Fortran has no command line to pass.
pub fn is_command_line(parameter: &Parameter) -> bool {
    !parameter.is_passed && ["argc", "argv"].contains(&parameter.name.as_str())
}

/// The parameters that Fortran has too.
pub fn parameters(function: &Function) -> impl Iterator<Item = &Parameter> {
    function.parameters.iter().filter(|parameter| !is_command_line(parameter))
}

pub fn has_error_code(function: &Function) -> bool {
    function.returns.is_none() && !function.is_variadic && function.name != "F_sync_reg"
}

/// Whether it is what the standard calls a choice buffer, which takes data of any type.
pub fn is_buffer(parameter: &Parameter) -> bool {
    let is_data = matches!(parameter.meaning.as_deref(), None | Some("attached"));
    parameter.base == "void" && is_data && !parameter.name.starts_with("logical_")
}

pub fn has_buffers(function: &Function) -> bool {
    function.parameters.iter().any(is_buffer)
}

/// Whether MPI may use the memory that the call is given after the call has returned.
pub fn is_asynchronous(function: &Function) -> bool {
    let has = |name, stars| function.parameters.iter().any(|it| it.name == name && it.stars >= stars);
    let others = ["_begin", "_end", "attach", "ddress", "Free_mem", "F_sync_reg"];
    has("request", 1) || has("win", 0) || others.iter().any(|part| function.name.contains(part))
}

/// Whether its interface with descriptors is `BIND(C)`. To any other, gfortran passes a copy of a section such as
/// `a(:)%x`, which is gone when the call returns.
pub fn is_bound_to_c(function: &Function) -> bool {
    has_buffers(function) && is_asynchronous(function)
}
