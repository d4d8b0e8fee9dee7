//! Reads `functions.txt`, whose first lines explain its notation.

use anyhow::{Context, Result, bail};

/// Every prototype; a large-count twin is a function of its own here.
#[derive(Default)]
pub struct Table {
    pub callbacks: Vec<Function>,
    pub standard: Vec<Function>,
    pub compatibility: Vec<Function>,
    pub extensions: Vec<Function>,
}

impl Table {
    /// The functions that the library exports.
    pub fn exported(&self) -> impl Iterator<Item = &Function> {
        self.standard.iter().chain(&self.compatibility).chain(&self.extensions)
    }
}

#[derive(Default)]
pub struct Function {
    /// The name without `MPI_` or `MPIX_`.
    pub name: String,
    pub is_extension: bool,
    /// The name of the Rust function that serves it.
    pub served_by: String,
    pub parameters: Vec<Parameter>,
    pub is_variadic: bool,
    pub is_large_twin: bool,
    /// The type returned, unless that is an error code.
    pub returns: Option<String>,
    pub anytime: bool,
    pub unhandled: bool,
    /// Whether the Rust function is first told which of the twins was called.
    pub takes_form: bool,
}

impl Function {
    pub fn c_name(&self) -> String {
        format!("{}_{}", if self.is_extension { "MPIX" } else { "MPI" }, self.name)
    }
}

pub struct Parameter {
    pub name: String,
    /// The C type without `const`, `MPI_`, stars and brackets.
    pub base: String,
    /// The word after the colon.
    pub meaning: Option<String>,
    pub is_const: bool,
    pub is_inout: bool,
    pub stars: usize,
    pub array: Option<Array>,
    /// Whether the type differs between the function and its twin.
    pub varies: bool,
    pub is_nullable: bool,
    pub is_non_negative: bool,
    /// Whether the Rust function gets it.
    pub is_passed: bool,
    /// The Rust type of a group of parameters that starts here.
    pub opens: Option<String>,
    /// How many groups end here.
    pub closes: usize,
}

pub struct Array {
    /// The parameter or constant that gives the number of elements.
    pub length: Option<String>,
    /// The second dimension, as in `ranges[n][3]`.
    pub row: Option<String>,
}

pub fn parse(text: &str) -> Result<Table> {
    let mut table = Table::default();
    for (heading, rows) in super::sections(text)? {
        let list = match heading {
            "callbacks" => &mut table.callbacks,
            "standard" => &mut table.standard,
            "compatibility" => &mut table.compatibility,
            "extensions" => &mut table.extensions,
            _ => bail!("unknown heading [{heading}]"),
        };
        for row in rows {
            list.push(parse_function(row, false).with_context(|| format!("in `{row}`"))?);
            if row.contains('|') {
                list.push(parse_function(row, true)?);
            }
        }
    }
    table.extensions.iter_mut().for_each(|function| function.is_extension = true);
    Ok(table)
}

fn parse_function(row: &str, is_large_twin: bool) -> Result<Function> {
    let (name, rest) = row.split_once('(').context("no `(`")?;
    let (parameters, marks) = rest.split_once(')').context("no `)`")?;
    let mut function = Function {
        name: if is_large_twin { format!("{name}_c") } else { name.into() },
        served_by: name.to_lowercase(),
        is_large_twin,
        ..Function::default()
    };
    for text in parameters.split(", ").filter(|text| !text.is_empty()) {
        match text {
            "..." => function.is_variadic = true,
            _ => function.parameters.push(parse_parameter(text, is_large_twin)?),
        }
    }
    let mut marks = marks.split_whitespace();
    while let Some(mark) = marks.next() {
        match mark {
            "->" => function.returns = Some(marks.next().context("no type after `->`")?.into()),
            "=" => function.served_by = marks.next().context("no name after `=`")?.into(),
            "anytime" => function.anytime = true,
            "unhandled" => function.unhandled = true,
            "with_form" => function.takes_form = true,
            "separately" => function.served_by = function.name.to_lowercase(),
            _ => bail!("unknown mark `{mark}`"),
        }
    }
    Ok(function)
}

fn parse_parameter(text: &str, is_large_twin: bool) -> Result<Parameter> {
    let (opens, text) = text.split_once('{').map_or((None, text), |(group, rest)| (Some(group.into()), rest));
    let (is_passed, closes) = (!text.starts_with('~'), text.matches('}').count());
    let text = text.trim_start_matches('~').trim_end_matches('}');
    let bare = text.trim_start_matches("const ").trim_start_matches("inout ");
    let bare = bare.trim_end_matches('?').trim_end_matches(">=0");
    let (types, declarator) = bare.split_once(' ').with_context(|| format!("`{text}` has no name"))?;
    let (types, meaning) = types.split_once(':').map_or((types, None), |(types, word)| (types, Some(word.into())));
    let (small, large) = types.split_once('|').unwrap_or((types, types));
    let mut pieces = declarator.trim_start_matches('*').split('[').map(|piece| piece.trim_end_matches(']').to_owned());
    Ok(Parameter {
        name: pieces.next().unwrap_or_default(),
        base: if is_large_twin { large } else { small }.into(),
        meaning,
        is_const: text.starts_with("const "),
        is_inout: text.starts_with("inout "),
        stars: declarator.matches('*').count(),
        array: pieces.next().map(|length| Array { length: Some(length).filter(|l| !l.is_empty()), row: pieces.next() }),
        varies: small != large,
        is_nullable: text.ends_with('?'),
        is_non_negative: text.ends_with(">=0"),
        is_passed,
        opens,
        closes,
    })
}
