//! Writes the C functions of another MPI's ABI, each of which calls the standard ABI's.

use super::values::variant;
use super::{Argument, HANDLES, call, length_of_types, object_of};
use crate::codegen::definitions::is_callback;
use crate::codegen::functions::{Function, Parameter, Table};

const OPENING: &str = "\
#![allow(non_snake_case, clippy::too_many_arguments, reason = \"one pattern serves every function\")]

use super::A;
use crate::{abi::*, arguments::*, c::*};
use rankwire_abi::*;

type C<H> = <A as Abi>::Word<H>;

export! { refuse(call: *const c_char) -> c_int { A::code(crate::engine::refuse(call)) } }
";

pub fn render(table: &Table) -> String {
    let function = |function: &Function| {
        let parameters: Vec<_> =
            function.parameters.iter().map(|it| format!("{}: {}", it.name, own_type(it))).collect();
        let returns = value_type(function.returns.as_deref().unwrap_or("int"));
        let (name, parameters) = (function.c_name(), parameters.join(", "));
        format!("\nexport! {{ {name}({parameters}) -> {returns} {{\n    {}\n}} }}\n", body(function))
    };
    OPENING.to_owned() + &table.exported().map(function).collect::<String>()
}

/// The type of a value in the ABI's C.
pub fn value_type(base: &str) -> String {
    match base {
        "int" | "Fint" | "T_cb_safety" => "c_int".into(),
        "Aint" | "Count" | "Offset" => "i64".into(),
        "double" => "f64".into(),
        _ if HANDLES.contains(&base) => format!("C<{base}Handle>"),
        _ => "Pointer".into(),
    }
}

fn own_type(parameter: &Parameter) -> String {
    match parameter {
        _ if is_callback(&parameter.base) => "usize".into(),
        Parameter { stars: 0, array: None, base, .. } => value_type(base),
        _ => "Pointer".into(),
    }
}

fn body(function: &Function) -> String {
    let (name, symbol) = (function.c_name(), format!("\"rankwire_{}\"", function.c_name()));
    let names = function.parameters.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let by_hand = |generic: &str, types: &str| format!("A::code({generic}::<A{types}>(c\"{name}\", {names}))");
    let count = if function.is_large_twin { ", i64" } else { ", c_int" };
    match function.served_by.as_str() {
        "handle_toint" => format!("A::to_fortran::<{}Handle>({names})", function.parameters[0].base),
        "handle_fromint" => {
            format!("A::from_fortran::<{}Handle>({names})", function.returns.as_deref().unwrap_or_default())
        }
        generic @ ("create_keyval" | "create_errhandler") => {
            by_hand(generic, &format!(", {}", object_of(&function.name)))
        }
        "op_create" => by_hand("op_create", count),
        "copy_status" | "status_c2f" | "status_f2c" => by_hand("copy_status", ""),
        generic @ ("grequest_start" | "get_library_version" | "abi_get_version") => by_hand(generic, ""),
        "register_datarep" | "register_datarep_c" => {
            format!("A::code(register_datarep::<A{count}>(function_below!({symbol}), {names}))")
        }
        _ => {
            let arguments = function.parameters.iter().map(|parameter| convert(function, parameter));
            match &function.returns {
                Some(returns) => call(&symbol, &value_type(returns), arguments),
                None => format!("A::code({})", call(&symbol, "c_int", arguments)),
            }
        }
    }
}

fn convert(function: &Function, parameter: &Parameter) -> Argument {
    let Parameter { name, base, stars, array, .. } = parameter;
    let (is_value, meaning) = (*stars == 0 && array.is_none(), parameter.meaning.as_deref().unwrap_or_default());
    let length = length(function, parameter);
    let converted = |conversion: &str| Argument::converted(parameter, conversion, name, length.as_deref());
    let limit = |array: &Parameter| array.array.as_ref()?.length.clone().filter(|it| it.starts_with("MAX_"));
    match (base.as_str(), meaning) {
        _ if HANDLES.contains(&base.as_str()) => match is_value {
            true => Argument::new("u64", format!("A::to_standard::<{base}Handle>({name}).0")),
            false => converted(&format!("Handles::<A, {base}Handle>::NEW")),
        },
        ("Status", _) => Argument::converted(
            parameter,
            "Statuses::<A>::NEW",
            &format!("convert_status::<A>({name})"),
            length.as_deref(),
        ),
        ("T_pvar_handle", _) if is_value => Argument::pointer(format!("convert_pvar_handle::<A>({name})")),
        ("void", "") if name != "location" => Argument::pointer(format!("convert_buffer::<A>({name})")),
        ("void", "attached") => Argument::pointer(format!("Attached::<A>::NEW.down({name})")),
        ("Pointer", "attached") => converted("Attached::<A>::NEW"),
        ("Pointer", "attribute" | "narrow_attribute") => {
            converted(&format!("AttributeValue::<A>::of({})", function.parameters[1].name))
        }
        ("Offset", "displacement") => Argument::new("i64", format!("convert_displacement::<A>({name})")),
        ("char", _) if let Some(limit) = limit(parameter) => {
            Argument::held_by("Text", &[name, &format!("A::{limit}"), &limit])
        }
        ("int", _)
            if name == "resultlen"
                && let Some(limit) = function.parameters.iter().find_map(limit) =>
        {
            converted(&format!("Length(A::{limit})"))
        }
        ("int", _) if name == "array_of_integers" => {
            Argument::held_by("Contents::<A>", &["datatype", name, "max_integers"])
        }
        ("int", "weights") => Argument::pointer(format!("convert_weights::<A>({name})")),
        ("int", "errcodes") => Argument::held_by("Errcodes::<A>", &[name]),
        ("int", "" | "logical" | "index") => Argument::new(&own_type(parameter), name),
        ("int", _) if is_value => {
            Argument::new("c_int", format!("A::value_to_standard(Meaning::{}, {name})", variant(meaning)))
        }
        ("int", _) => converted(&format!("Values::<A>::of(Meaning::{})", variant(meaning))),
        _ => Argument::new(&own_type(parameter), name),
    }
}

/// The length of an array. That of one which the standard ignores is 0.
fn length(function: &Function, parameter: &Parameter) -> Option<String> {
    let of_types = || format!("shape::<A>(comm).{}", length_of_types(&function.name, &parameter.name));
    Some(match (&parameter.array.as_ref()?.length, parameter.name.as_str()) {
        (Some(length), _) => length.clone(),
        (None, "sendtypes") => {
            format!("if convert_buffer::<A>(sendbuf).addr() == IN_PLACE {{ 0 }} else {{ {} }}", of_types())
        }
        (None, "recvtypes") => of_types(),
        (None, "array_of_info") => "if shape::<A>(comm).rank as c_int == root { count } else { 0 }".into(),
        (None, _) => "0".into(),
    })
}
