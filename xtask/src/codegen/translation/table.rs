//! Reads the tables of `crates/translation/abi`, whose notation is explained there.

use crate::codegen::constants::{Constant, Section};
use anyhow::{Context, Result, bail};
use std::path::Path;

/// One ABI's table.
#[derive(Default)]
pub struct Abi {
    /// The name of its file and of its module.
    pub name: &'static str,
    /// Its type in Rust, and that type's parameters.
    pub rust_type: (&'static str, &'static str),
    /// What the names of its Fortran routines begin with in the archive.
    pub fortran_prefix: &'static str,
    pub values: Vec<Value>,
    /// A parameter's meaning, the C library's constant for what the standard cannot say, and the ABI's value.
    pub extension_values: Vec<(String, String, i64)>,
    /// Each special argument of Fortran, with its addresses.
    pub special_addresses: Vec<(String, Vec<String>)>,
    pub renamed: Vec<String>,
    pub missing: Vec<String>,
    pub c_symbols: Vec<Symbol>,
    pub fortran_symbols: Vec<Symbol>,
}

/// The value that an ABI gives a constant of the standard.
pub struct Value {
    /// Its name in the ABI's headers.
    pub name: String,
    /// The place of the standard's section that has the constant.
    pub section: usize,
    /// The standard's value.
    pub standard: i64,
    pub number: i64,
    /// The symbol whose address is the handle in C.
    pub object: Option<String>,
    pub is_only_in_fortran: bool,
}

/// An export that is no function of the standard.
pub struct Symbol {
    pub name: String,
    pub kind: String,
    pub argument: String,
}

impl Abi {
    pub fn read_all(root: &Path, constants: &[Section]) -> Result<[Self; 3]> {
        let read = |name, rust_type, fortran_prefix| {
            let text = crate::codegen::read(&root.join(format!("crates/translation/abi/{name}.txt")))?;
            Self { name, rust_type, fortran_prefix, ..Self::default() }
                .with(&text, constants)
                .with_context(|| format!("in {name}.txt"))
        };
        Ok([
            read("standard", ("Standard", ""), "standard")?,
            read("mpich", ("Mpich", ""), "mpich")?,
            read("openmpi", ("OpenMpi<L>", "<L: 'static>"), "openmpi_fortran")?,
        ])
    }

    fn with(mut self, text: &str, constants: &[Section]) -> Result<Self> {
        for (heading, rows) in crate::codegen::sections(text)? {
            for row in rows {
                self.add(heading, &row.split(' ').collect::<Vec<_>>(), constants)
                    .with_context(|| format!("in `{row}`"))?;
            }
        }
        Ok(self)
    }

    fn add(&mut self, heading: &str, words: &[&str], constants: &[Section]) -> Result<()> {
        match (heading, words) {
            ("values" | "fortran values", [name, number, object @ ..]) => {
                let (name, standard) =
                    name.split_once('=').map_or((format!("MPI_{name}"), *name), |(own, it)| (own.into(), it));
                let (section, constant) = find(constants, standard)?;
                self.values.push(Value {
                    name,
                    section,
                    standard: parse_number(&constant.value)?,
                    number: parse_number(number)?,
                    object: object.first().map(|&symbol| symbol.into()),
                    is_only_in_fortran: heading != "values",
                });
            }
            ("extension values", [meaning, name, number]) => {
                self.extension_values.push(((*meaning).into(), (*name).into(), parse_number(number)?));
            }
            ("special addresses", [name, addresses @ ..]) => {
                self.special_addresses.push(((*name).into(), addresses.iter().flat_map(|it| expand(it)).collect()));
            }
            ("renamed", [names]) => self.renamed.extend(expand(names)),
            ("missing", [names]) => self.missing.extend(expand(names)),
            ("c symbols" | "fortran symbols", [names, kind, argument @ ..]) => {
                let list = if heading == "c symbols" { &mut self.c_symbols } else { &mut self.fortran_symbols };
                let symbol = |name| Symbol { name, kind: (*kind).into(), argument: argument.concat() };
                list.extend(expand(names).into_iter().map(symbol));
            }
            _ => bail!("this does not belong under [{heading}]"),
        }
        Ok(())
    }
}

fn find<'a>(constants: &'a [Section], name: &str) -> Result<(usize, &'a Constant)> {
    let mut all = constants.iter().enumerate().flat_map(|(place, it)| it.constants.iter().map(move |row| (place, row)));
    all.find(|(_, constant)| constant.name == name).with_context(|| format!("the standard has no MPI_{name}"))
}

/// A number in hexadecimal is the bits of an `int`.
pub fn parse_number(text: &str) -> Result<i64> {
    Ok(match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16)?.cast_signed().into(),
        None => text.parse()?,
    })
}

/// The names that a pattern such as `a{b,c}` stands for.
fn expand(pattern: &str) -> Vec<String> {
    // Every other piece lies between braces; the rest have no comma, and so one choice.
    pattern.split(['{', '}']).fold(vec![String::new()], |starts, piece| {
        starts.iter().flat_map(|start| piece.split(',').map(move |choice| format!("{start}{choice}"))).collect()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn braces_stand_for_each_choice() {
        assert_eq!(super::expand("{a,b}_x{,1}"), ["a_x", "a_x1", "b_x", "b_x1"]);
        assert_eq!(super::expand("plain"), ["plain"]);
    }
}
