//! Writes the routines of `mpi_f08` that take array descriptors. Each calls its twin that takes addresses.

use super::fortran::{Entry, parameter_list};
use crate::codegen::fortran::routines::{self, is_buffer};
use crate::codegen::functions::{Function, Table};

const OPENING: &str = "\
#![allow(clippy::too_many_arguments, reason = \"the parameters are the standard's\")]

use crate::{arguments::Pointer, fortran::Converted};
";

/// The `_f08ts` twin of an entry that has buffers.
pub fn routine(Entry { function, name, .. }: &Entry) -> String {
    let (parameters, call) = (parameter_list(function), function.c_name());
    let is_only_named = ["ddress", "_end", "attach_buffer", "Buffer_attach", "Win_detach", "Free_mem"];
    let argument = |name: &String| match is_named_buffer(function, name) {
        false => name.clone(),
        true if is_only_named.iter().any(|part| call.contains(part)) => format!("first_element(c\"{call}\", {name})"),
        true => format!("Section::new(c\"{call}\", {name}).pointer()"),
    };
    let arguments = Vec::from_iter(parameters.iter().map(|(name, _)| argument(name))).join(", ");
    let parameters = Vec::from_iter(parameters.iter().map(|(name, kind)| format!("{name}: {kind}"))).join(", ");
    format!("\nexport! {{ {name}_f08ts({parameters}) {{\n    {name}({arguments})\n}} }}\n")
}

fn is_named_buffer(function: &Function, name: &str) -> bool {
    function.parameters.iter().any(|parameter| parameter.name == name && is_buffer(parameter))
}

/// The routines that Rankwire's own `mpi_f08` declares `BIND(C)`, each with its specific name.
pub fn bound_to_c(table: &Table) -> impl Iterator<Item = (&Function, String)> {
    let functions = routines::in_f08(table).filter(|function| routines::is_bound_to_c(function));
    functions
        .flat_map(|function| ["", "p"].map(|p| (function, format!("{p}{}_f08ts", function.c_name().to_lowercase()))))
}

/// Those routines. Each calls the standard's specific name, which a profiling tool may have taken.
pub fn render_bound_to_c(table: &Table) -> String {
    let routine = |(function, name): (&Function, String)| {
        let names = Vec::from_iter(parameter_list(function).into_iter().map(|(name, _)| name));
        let argument = |name: &String| match is_named_buffer(function, name) {
            true => format!(", Pointer = Converted::room().of({name})"),
            false => format!(", Pointer = {name}"),
        };
        let (parameters, arguments) = (names.join(": Pointer, "), String::from_iter(names.iter().map(argument)));
        format!(
            "\nexport! {{ rankwire_{name}({parameters}: Pointer) {{\n    call!(\"{name}_\" => (){arguments})\n}} }}\n"
        )
    };
    OPENING.to_owned() + &String::from_iter(bound_to_c(table).map(routine))
}
