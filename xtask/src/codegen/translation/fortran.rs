//! Writes the Fortran routines of an ABI, each of which calls that ABI's C function.

use super::c::value_type;
use super::{Argument, HANDLES, call, descriptors, length_of_types, object_of};
use crate::codegen::fortran::routines;
use crate::codegen::functions::{Function, Parameter, Table};

const OPENING: &str = "\
#![allow(non_snake_case, unused_variables, reason = \"one pattern serves every routine\")]
#![allow(clippy::too_many_arguments, reason = \"as above\")]

use super::A;
use crate::{abi::*, arguments::*, c::shape, fortran::*};
use rankwire_abi::*;

type C<H> = <A as Abi>::Word<H>;
";

/// The bindings that call an entry point.
#[derive(Clone, Copy, PartialEq)]
pub enum Bindings {
    All,
    /// `mpif.h` and `use mpi`.
    Older,
    F08,
}

/// One entry point. Its name in Rust is `name`.
pub struct Entry<'a> {
    pub function: &'a Function,
    pub name: String,
    pub bindings: Bindings,
}

pub fn entries(table: &Table) -> impl Iterator<Item = Entry<'_>> {
    routines::shared_with_c(table).flat_map(|function| {
        let name = function.c_name().to_lowercase();
        let entry = |name, bindings| Entry { function, name, bindings };
        match function.parameters.iter().any(is_detached_address) || function.name.starts_with("Comm_spawn") {
            _ if name.ends_with("_c") => vec![entry(name, Bindings::F08)],
            true => vec![entry(format!("{name}_f08"), Bindings::F08), entry(name, Bindings::Older)],
            false => vec![entry(name, Bindings::All)],
        }
    })
}

/// Only `mpi_f08` has a variable for the address of a detached buffer. The older bindings pass the buffer itself.
fn is_detached_address(parameter: &Parameter) -> bool {
    parameter.base == "Pointer" && parameter.meaning.as_deref() == Some("attached")
}

pub fn render(table: &Table) -> String {
    let with_twin = |entry: Entry| match routines::has_buffers(entry.function) {
        true => routine(&entry) + &descriptors::routine(&entry),
        false => routine(&entry),
    };
    OPENING.to_owned() + &entries(table).map(with_twin).collect::<String>()
}

/// The name and the Rust type of each argument that a Fortran compiler passes.
pub fn parameter_list(function: &Function) -> Vec<(String, &'static str)> {
    let given = || routines::parameters(function);
    let mut parameters: Vec<_> = given().map(|parameter| (parameter.name.clone(), "Pointer")).collect();
    parameters.extend(routines::has_error_code(function).then(|| ("ierror".into(), "Pointer")));
    parameters.extend(given().filter(|it| it.base == "char").map(|it| (format!("{}_length", it.name), "Length")));
    parameters
}

fn routine(entry: &Entry) -> String {
    let (function, has_ierror) = (entry.function, routines::has_error_code(entry.function));
    let parameters = Vec::from_iter(parameter_list(function).iter().map(|(name, kind)| format!("{name}: {kind}")));
    let (returns, body) = match (&function.returns, body(entry)) {
        (Some(returns), body) => (format!(" -> {}", value_type(returns)), body),
        // The converted arguments are written back at the end of the first statement.
        (None, body) if has_ierror => (String::new(), format!("let code = {body};\n    finish(ierror, code);")),
        (None, body) => (String::new(), format!("{body};")),
    };
    format!("\nexport! {{ {}({}){returns} {{\n    {body}\n}} }}\n", entry.name, parameters.join(", "))
}

fn body(entry: &Entry) -> String {
    let function = entry.function;
    let (name, symbol) = (function.c_name(), format!("concat!(prefix_for_fortran!(), \"{}\")", function.c_name()));
    let names = function.parameters.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let by_hand = |generic: &str, types: &str| format!("{generic}::<A, {types}>(c\"{name}\", {names})");
    let is_narrow =
        function.parameters.iter().any(|it| it.meaning.as_ref().is_some_and(|it| it.starts_with("narrow_")));
    let of_attributes = format!("{}, {}", object_of(&function.name), if is_narrow { "c_int" } else { "i64" });
    let count = if function.is_large_twin { "i64" } else { "c_int" };
    match function.served_by.as_str() {
        generic @ ("create_keyval" | "set_attr") => by_hand(generic, &of_attributes),
        "get_attr" | "comm_get_attr" | "win_get_attr" => by_hand("get_attr", &of_attributes),
        "create_errhandler" => by_hand("create_errhandler", object_of(&function.name)),
        "op_create" => by_hand("op_create", count),
        "grequest_start" => format!("grequest_start::<A>(function_below!({symbol}), {names})"),
        "register_datarep" | "register_datarep_c" => {
            format!("register_datarep::<A, {count}>(function_below!({symbol}), {names}, datarep_length)")
        }
        _ => {
            let returns = value_type(function.returns.as_deref().unwrap_or("int"));
            call(&symbol, &returns, function.parameters.iter().map(|parameter| convert(entry, parameter)))
        }
    }
}

fn convert(entry: &Entry, parameter: &Parameter) -> Argument {
    let Parameter { name, base, stars, array, .. } = parameter;
    let (is_value, meaning) = (*stars == 0 && array.is_none(), parameter.meaning.as_deref().unwrap_or_default());
    let length = length(entry.function, parameter);
    let converted = |conversion: &str| Argument::converted(parameter, conversion, name, length.as_deref());
    match (base.as_str(), meaning) {
        _ if routines::is_command_line(parameter) => {
            Argument::new(if is_value { "c_int" } else { "Pointer" }, "Default::default()")
        }
        _ if HANDLES.contains(&base.as_str()) => match is_value {
            true => Argument(value_type(base), format!("handle::<A, {base}Handle>({name})")),
            false => converted(&format!("Handles::<A, {base}Handle>::NEW")),
        },
        _ if is_detached_address(parameter) && entry.bindings == Bindings::Older => {
            Argument::pointer("std::ptr::from_mut(&mut 0_usize).cast()")
        }
        ("char", _) => string(parameter, entry.bindings),
        ("Status", _) => Argument::pointer(format!("convert_status::<A>({name})")),
        ("void", "") => Argument::pointer(format!("convert_buffer::<A>({name})")),
        ("void" | "int", "attached" | "weights" | "errcodes") => {
            Argument::pointer(format!("convert_{meaning}::<A>({name})"))
        }
        (_, "narrow") if is_value => Argument::new("i64", format!("read::<c_int>({name}).into()")),
        (_, "narrow") => converted("Narrow"),
        (_, "index") => converted("Index"),
        _ if ["buflen", "pset_len"].contains(&name.as_str()) => converted("Room"),
        _ if is_value => Argument(value_type(base), format!("read({name})")),
        _ => Argument::pointer(name),
    }
}

/// Only the root of `MPI_Comm_spawn_multiple` has its arrays.
const COMMANDS: &str = "if is_root::<A>(root, comm) { read::<c_int>(count) } else { 0 }";

fn string(parameter: &Parameter, bindings: Bindings) -> Argument {
    let trim = if bindings == Bindings::F08 { "A::TRIM_F08_ARGUMENT" } else { "Terminated::new" };
    let (name, length) = (parameter.name.as_str(), format!("{}_length", parameter.name));
    let list =
        |function: &str, last: &str| Argument::pointer(format!("{function}({name}, {length}, {last}).pointer()"));
    match (name, parameter.array.as_ref().map(|array| array.length.as_deref())) {
        ("argv", _) => list("arguments::<A>", &format!("is_root::<A>(root, comm), {trim}")),
        ("array_of_commands", _) => list("commands", COMMANDS),
        ("array_of_argv", _) => list("rows_of_arguments::<A>", &format!("{COMMANDS}, {trim}")),
        ("comm_name" | "type_name" | "win_name" | "string", None) => {
            Argument::pointer(format!("Terminated::with_indent({name}, {length}).pointer()"))
        }
        (_, None) => Argument::held_by("Terminated", &[name, &length]),
        (_, Some(Some(limit))) => Argument::held_by("Padded", &[name, &length, &format!("A::{limit}")]),
        // The program says how much of these it wants, which may be more than the library has.
        (_, Some(None)) => Argument::held_by("Padded", &[name, &length, "MAX_INFO_VAL.max(MAX_PSET_NAME_LEN)"]),
    }
}

/// The length of an array. That of one which the standard ignores is 0.
fn length(function: &Function, parameter: &Parameter) -> Option<String> {
    let field = length_of_types(&function.name, &parameter.name);
    let of_types = format!("shape::<A>(handle::<A, CommHandle>(comm)).{field}");
    let named = |length: &str| function.parameters.iter().find(|it| it.name == length);
    Some(match (parameter.array.as_ref()?.length.as_deref().and_then(named), parameter.name.as_str()) {
        (Some(length), _) => format!("read::<{}>({})", value_type(&length.base), length.name),
        (None, "sendtypes") => format!("if A::is_special(Special::InPlace, sendbuf) {{ 0 }} else {{ {of_types} }}"),
        (None, "recvtypes") => of_types,
        (None, "array_of_info") => COMMANDS.into(),
        (None, _) => "0".into(),
    })
}
