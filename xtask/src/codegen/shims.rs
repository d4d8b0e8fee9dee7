//! Writes the exported functions: each checks and converts its arguments, then calls its implementation.

use super::definitions::{is_callback, raw_type, rust_type};
use super::functions::{Function, Parameter, Table};
use super::implementations::{Built, Implementation};

pub fn render(table: &Table, built: &Built) -> String {
    let mut text =
        format!("// {}\n\nuse crate::{{abi::*, argument, boundary, boundary::export, calls}};\n", super::NOTICE);
    for function in table.exported() {
        let name = function.c_name();
        let parameters: Vec<_> = function.parameters.iter().map(|p| format!("{}: {}", p.name, raw_type(p))).collect();
        let returns = rust_type(function.returns.as_deref().unwrap_or("int"));
        let body = match built.find(function) {
            Some(implementation) => call(function, implementation),
            None => refusal(function),
        };
        text += &format!("\nexport! {{ {name} P{name}({}) -> {returns} {{\n{body}}} }}\n", parameters.join(", "));
    }
    text
}

/// Whose error handler hears of a failure: the first communicator that the function is given, or else its window,
/// whose handle is that of a communicator of its own.
fn handler(function: &Function) -> String {
    let is_input = |p: &&Parameter| p.base == "Comm" && (p.stars == 0 || p.name == "comm");
    match function.parameters.iter().find(is_input) {
        _ if function.unhandled => "None".into(),
        _ if let Some(file) = file_of(function) => format!("Some(calls::file::handlers::responsible({file}))"),
        Some(comm) if comm.stars == 0 => format!("Some({})", comm.name),
        Some(comm) => format!("Some({}.as_ref().map_or(COMM_NULL, |comm| *comm))", comm.name),
        None => match function.parameters.iter().find(|p| p.base == "Win") {
            Some(win) if win.stars == 0 => format!("Some(CommHandle({}.0))", win.name),
            Some(win) => format!("Some({}.as_ref().map_or(COMM_NULL, |win| CommHandle(win.0)))", win.name),
            None => "Some(COMM_NULL)".into(),
        },
    }
}

/// The file whose error handler stands in for a communicator's, in a call about files.
fn file_of(function: &Function) -> Option<String> {
    match function.name.as_str() {
        "File_open" | "File_delete" | "Register_datarep" => Some("FILE_NULL".into()),
        "File_close" => Some("fh.as_ref().map_or(FILE_NULL, |fh| *fh)".into()),
        _ => function.parameters.iter().find(|p| p.base == "File").map(|file| file.name.clone()),
    }
}

fn call(function: &Function, implementation: &Implementation) -> String {
    let form = if function.is_large_twin { "Form::Large" } else { "Form::Int" };
    let mut arguments = Vec::from_iter(implementation.takes_form.then(|| form.to_owned()));
    arguments.extend(function.parameters.iter().map(|parameter| convert(parameter).expression));
    if function.returns.is_some() {
        return format!("    {}({})\n", implementation.path, arguments.join(", "));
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
    let call = format!("{}({})", implementation.path, arguments.join(", "));
    match function.parameters.iter().find(|p| p.base == "Session" && p.stars == 0) {
        Some(session) => body + &format!("        calls::session::reporting({}, || {call})\n    }})\n", session.name),
        None => body + &format!("        {call}\n    }})\n"),
    }
}

/// Stops the build, with the signature to write.
fn refusal(function: &Function) -> String {
    let parameters: Vec<_> = function.parameters.iter().map(|p| format!("{}: {}", p.name, convert(p).rust)).collect();
    let returns = function.returns.as_deref().map_or("Result".into(), rust_type);
    format!("    compile_error!(\"missing: fn {}({}) -> {returns}\")\n", function.served_by, parameters.join(", "))
}

/// A parameter as the implementation receives it.
struct Converted {
    expression: String,
    rust: String,
}

fn convert(parameter: &Parameter) -> Converted {
    let Parameter { name, base, is_const, stars, .. } = parameter;
    let raw = raw_type(parameter);
    let Some(pointee) = raw.strip_prefix("*const ").or(raw.strip_prefix("*mut ")) else {
        return match parameter.is_non_negative || parameter.varies && !is_callback(base) {
            true => Converted { expression: format!("{name}.into()"), rust: "i64".into() },
            false => Converted { expression: name.clone(), rust: raw },
        };
    };
    let pointee = if parameter.varies { "impl Width" } else { pointee };
    let length = parameter.array.as_ref().map(|array| array.length.as_ref());
    if base == "void" || *stars > 1 || length == Some(None) {
        let rust = format!("*{} {pointee}", if *is_const { "const" } else { "mut" });
        return Converted { expression: name.clone(), rust };
    }
    // C may pass one address for two parameters, so what is written is a `Cell`. A status is made of cells already.
    let (pointer, element) = match *is_const || base == "Status" {
        true => (name.clone(), pointee.to_owned()),
        false => (format!("argument::cell({name})"), format!("Cell<{pointee}>")),
    };
    let (expression, rust) = match length.flatten() {
        Some(length) => (
            format!("argument::slice({pointer}, argument::non_negative({length}, \"{length}\")?, \"{name}\")?"),
            format!("&[{element}]"),
        ),
        None if base == "char" => (format!("argument::string({name}, \"{name}\")?"), "&CStr".into()),
        None => (format!("argument::reference({pointer}, \"{name}\")?"), format!("&{element}")),
    };
    match parameter.is_nullable {
        true => Converted {
            expression: format!("if {name}.is_null() {{ None }} else {{ Some({expression}) }}"),
            rust: format!("Option<{rust}>"),
        },
        false => Converted { expression, rust },
    }
}
