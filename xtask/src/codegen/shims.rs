//! Writes the exported functions: each checks and converts its arguments, then calls its implementation.

use super::definitions::{is_callback, raw_type, rust_type};
use super::functions::{Function, Parameter, Table};

pub fn render(table: &Table) -> String {
    let mut text =
        format!("// {}\n\nuse crate::{{abi::*, argument, boundary, boundary::export, calls}};\n", super::NOTICE);
    for function in table.exported() {
        let name = function.c_name();
        let parameters: Vec<_> = function.parameters.iter().map(|p| format!("{}: {}", p.name, raw_type(p))).collect();
        let returns = rust_type(function.returns.as_deref().unwrap_or("int"));
        let body = call(function);
        text += &format!(
            "\nexport! {{ {name} P{name} rankwire_{name}({}) -> {returns} {{\n{body}}} }}\n",
            parameters.join(", ")
        );
    }
    text
}

/// Whose error handler hears of a failure: the function's file, or its first communicator, or else its window.
fn handler(function: &Function) -> String {
    let given = |base: &str| {
        function
            .parameters
            .iter()
            .find(|p| p.base == base && (p.stars == 0 || p.name == base.to_lowercase() || p.name == "fh"))
    };
    match ["File", "Comm", "Win"].into_iter().find_map(given) {
        _ if function.unhandled => "None::<CommHandle>".into(),
        _ if ["File_open", "File_delete", "Register_datarep"].iter().any(|name| function.name.starts_with(name)) => {
            "Some(FILE_NULL)".into()
        }
        Some(Parameter { name, stars: 0, .. }) => format!("Some({name})"),
        Some(Parameter { name, base, .. }) => {
            format!("Some({name}.as_ref().map_or({}_NULL, |handle| *handle))", base.to_uppercase())
        }
        None => "Some(COMM_NULL)".into(),
    }
}

fn call(function: &Function) -> String {
    let form = if function.is_large_twin { "Form::Large" } else { "Form::Int" };
    let mut arguments = Vec::from_iter(function.takes_form.then(|| form.to_owned()));
    for parameter in function.parameters.iter().filter(|parameter| parameter.is_passed) {
        let opening = parameter.opens.as_ref().map(|group| format!("calls::{group}(")).unwrap_or_default();
        arguments.push(opening + &convert(parameter) + &")".repeat(parameter.closes));
    }
    let call = format!("calls::{}({})", function.served_by, arguments.join(", "));
    if function.returns.is_some() {
        return format!("    {call}\n");
    }
    let mut body = format!(
        "    boundary::enter(\"{}\", {}, {}, move || {{\n",
        function.c_name(),
        handler(function),
        function.anytime
    );
    for Parameter { name, .. } in function.parameters.iter().filter(|parameter| parameter.is_non_negative) {
        body += &format!("        argument::non_negative({name}, \"{name}\")?;\n");
    }
    match function.parameters.iter().find(|p| p.base == "Session" && p.stars == 0) {
        Some(session) => body + &format!("        calls::in_session({}, || {call})\n    }})\n", session.name),
        None => body + &format!("        {call}\n    }})\n"),
    }
}

/// A parameter as the implementation receives it.
fn convert(parameter: &Parameter) -> String {
    let Parameter { name, base, is_const, stars, .. } = parameter;
    if !raw_type(parameter).starts_with('*') {
        let widens = parameter.is_non_negative || parameter.varies && !is_callback(base);
        return if widens { format!("{name}.into()") } else { name.clone() };
    }
    let length = parameter.array.as_ref().map(|array| array.length.as_ref());
    if base == "void" || *stars > 1 || length == Some(None) {
        return name.clone();
    }
    // C may pass one address for two parameters, so what is written is a `Cell`. A status is made of cells already.
    let pointer =
        if *is_const || rust_type(base) == "CStatus" { name.clone() } else { format!("argument::cell({name})") };
    let checked = match length.flatten() {
        Some(length) => {
            format!("argument::slice({pointer}, argument::non_negative({length}, \"{length}\")?, \"{name}\")?")
        }
        None if base == "char" => format!("argument::string({name}, \"{name}\")?"),
        None => format!("argument::reference({pointer}, \"{name}\")?"),
    };
    if parameter.is_nullable { format!("if {name}.is_null() {{ None }} else {{ Some({checked}) }}") } else { checked }
}
