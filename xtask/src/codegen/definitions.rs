//! Writes the ABI's handle types, constants and callback types in Rust.

use super::constants::{Constant, Kind, Section};
use super::functions::{Function, Parameter, Table};

pub fn render(constants: &[Section], table: &Table) -> String {
    let mut text = format!("// {}\n\nuse crate::c_types::*;\n", super::NOTICE);
    let mut handle_types = 0;
    for section in constants {
        text += &format!("\n{}", definitions(section, handle_types));
        handle_types += usize::from(matches!(section.kind, Kind::Handle { .. }));
    }
    text += &format!("\npub const HANDLE_TYPES: usize = {handle_types};\n\n");
    text.extend(table.callbacks.iter().map(callback));
    text
}

pub fn error_texts(constants: &[Section]) -> String {
    let errors = constants.iter().filter(|section| matches!(section.kind, Kind::Errors));
    let rows = errors.flat_map(|section| &section.constants);
    let rows: String = rows.map(|row| format!("    ({}, \"{}\"),\n", row.value, row.description)).collect();
    format!("// {}\n\npub(crate) const ERROR_TEXTS: &[(i32, &str)] = &[\n{rows}];\n", super::NOTICE)
}

fn definitions(section: &Section, type_index: usize) -> String {
    let each = |row: &dyn Fn(&Constant) -> String| section.constants.iter().map(row).collect::<String>();
    let plain = |rust: &str| each(&|row| format!("pub const {}: {rust} = {};\n", identifier(&row.name), row.value));
    match &section.kind {
        Kind::Handle { name, .. } => {
            let handle = rust_type(name);
            let values =
                each(&|row| format!("pub const {}: {handle} = {handle}({});\n", identifier(&row.name), row.value));
            let names = each(&|row| match row.is_alias {
                true => String::new(),
                false => format!("    ({}, \"MPI_{}\"),\n", identifier(&row.name), row.name),
            });
            format!("handle_type!({handle}, \"MPI_{name}\", {type_index}, [\n{names}]);\n{values}")
        }
        Kind::Cast(name) if name.ends_with('*') => plain("usize"),
        Kind::Cast(name) => plain(&rust_type(name)),
        Kind::Enum(name) => format!("pub type {} = c_int;\n{}", rust_type(name), plain("c_int")),
        Kind::Errors | Kind::Int | Kind::Special { .. } => plain("c_int"),
    }
}

/// `MPI_2INT` becomes `TWO_INT`: a Rust name cannot start with a digit.
fn identifier(name: &str) -> String {
    name.strip_prefix('2').map_or(name.into(), |rest| format!("TWO_{rest}"))
}

fn callback(callback: &Function) -> String {
    let mut parameters: Vec<_> = callback.parameters.iter().map(raw_type).collect();
    if callback.is_variadic {
        parameters.push("...".into());
    }
    let returns = if callback.returns.is_none() { " -> c_int" } else { "" };
    format!("pub type {} = unsafe extern \"C\" fn({}){returns};\n", rust_type(&callback.name), parameters.join(", "))
}

pub fn is_callback(base: &str) -> bool {
    base.contains("_function") || base.ends_with("_fn")
}

/// The Rust name of one of the table's types.
pub fn rust_type(base: &str) -> String {
    let camel_case = || base.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect::<String>();
    match base {
        "int" | "Fint" => "c_int".into(),
        "char" | "void" => format!("c_{base}"),
        "double" => "f64".into(),
        "Aint" | "Count" | "Offset" => "i64".into(),
        "Pointer" => "*mut c_void".into(),
        "Status" | "F08_status" => "CStatus".into(),
        "T_cb_safety" | "T_source_order" => camel_case(),
        _ if is_callback(base) => camel_case(),
        _ => camel_case() + "Handle",
    }
}

/// The type of a parameter as C passes it.
pub fn raw_type(parameter: &Parameter) -> String {
    let mut base = rust_type(&parameter.base);
    if is_callback(&parameter.base) {
        return format!("Option<{base}>");
    }
    if let Some(row) = parameter.array.as_ref().and_then(|array| array.row.as_ref()) {
        base = format!("[{base}; {row}]");
    }
    let pointer = if parameter.is_const { "*const " } else { "*mut " };
    pointer.repeat(parameter.stars + usize::from(parameter.array.is_some())) + &base
}
