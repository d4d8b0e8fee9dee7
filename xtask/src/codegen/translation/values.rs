//! Writes each ABI's constants, predefined handles and special addresses in Rust.

use super::table::{Abi, Value, parse_number};
use crate::codegen::constants::{Kind, Section};
use std::collections::BTreeSet;

/// The meaning of a section's constants, as a variant of `Meaning`.
fn meaning(section: &Section) -> Option<String> {
    match &section.kind {
        Kind::Special { meaning, .. } => Some(variant(meaning)),
        Kind::Errors => Some(variant("error")),
        _ => None,
    }
}

pub fn variant(meaning: &str) -> String {
    meaning.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// Whether the layers use the constant by its name.
fn is_named(section: &Section, name: &str) -> bool {
    let is_plain =
        matches!(&section.kind, Kind::Int) || matches!(&section.kind, Kind::Cast(to) if !to.contains("_function"));
    is_plain || ["ERR_LASTCODE", "T_PVAR_ALL_HANDLES"].contains(&name)
}

pub fn vocabulary(constants: &[Section]) -> String {
    let variants: String = constants.iter().filter_map(meaning).map(|name| format!("    {name},\n")).collect();
    let flags = constants.iter().filter(|section| matches!(section.kind, Kind::Special { are_flags: true, .. }));
    let flags: Vec<String> = flags.filter_map(meaning).map(|name| format!("Self::{name}")).collect();
    let rows = constants.iter().flat_map(|section| section.constants.iter().filter(|row| is_named(section, &row.name)));
    let named: String = rows.map(|row| format!("    const {}: isize = {};\n", row.name, row.value)).collect();
    format!(
        "/// What an integer stands for.\n#[derive(Clone, Copy)]\npub enum Meaning {{\n{variants}}}\n\n\
         impl Meaning {{\n    pub fn is_flags(self) -> bool {{\n        matches!(self, {})\n    }}\n}}\n\n\
         /// An ABI's other constants. Where it gives none, they are the standard's.\npub trait Constants {{\n{named}}}\n",
        flags.join(" | ")
    )
}

/// The arms of a `match`, without those that an earlier one hides.
fn arms(cases: impl Iterator<Item = (String, String)>) -> String {
    let mut seen = BTreeSet::new();
    cases
        .filter(|(pattern, _)| seen.insert(pattern.clone()))
        .map(|(it, value)| format!("            {it} => {value},\n"))
        .collect()
}

/// The pairs of a section. What the ABI lacks comes last, with a value that serves only on the way out.
fn pairs(abi: &Abi, constants: &[Section], place: usize) -> String {
    let (section, own) = (&constants[place], abi.values.iter().filter(|value| value.section == place));
    let mut pairs: Vec<(i64, String)> = own.map(|value| (value.standard, value.number.to_string())).collect();
    let other_error = abi.values.iter().find(|value| value.name == "MPI_ERR_OTHER");
    let lacking = other_error.filter(|_| matches!(section.kind, Kind::Errors));
    for standard in section.constants.iter().filter_map(|row| parse_number(&row.value).ok()) {
        if pairs.iter().all(|pair| pair.0 != standard) {
            pairs.push((standard, lacking.map_or("c_int::MIN + 2".into(), |value| value.number.to_string())));
        }
    }
    let mut pairs: Vec<String> = pairs.iter().map(|(standard, own)| format!("({standard}, {own})")).collect();
    let extensions = abi.extension_values.iter().filter(|row| meaning(section) == Some(variant(&row.0)));
    pairs.extend(extensions.map(|(_, name, own)| format!("(extensions::{name}, {own})")));
    format!("&[{}]", pairs.join(", "))
}

pub fn render(abi: &Abi, constants: &[Section]) -> String {
    let (name, parameters) = abi.rust_type;
    let is_handle =
        |place: usize| matches!(&constants[place].kind, Kind::Handle { name, .. } if !name.starts_with("T_"));
    let type_index = |value: &Value| (0..value.section).filter(|&place| is_handle(place)).count();
    let handles = || abi.values.iter().filter(|value| is_handle(value.section));
    let rows: String =
        handles().map(|it| format!("        ({}, {}, {:#x}),\n", type_index(it), it.number, it.standard)).collect();
    let meanings = constants.iter().enumerate().filter(|_| !abi.values.is_empty());
    let values =
        meanings.filter_map(|(place, it)| Some((format!("Meaning::{}", meaning(it)?), pairs(abi, constants, place))));
    let named = abi.values.iter().filter(|value| is_named(&constants[value.section], &value.name["MPI_".len()..]));
    let named: String =
        named.map(|it| format!("    const {}: isize = {};\n", &it.name["MPI_".len()..], it.number)).collect();

    let mut symbols = BTreeSet::new();
    let mut address = |text: &str| {
        let (symbol, offset) = text.split_once('+').map_or((text, String::new()), |(it, by)| (it, format!(" + {by}")));
        symbols.insert(symbol.to_owned());
        format!("(&raw const {symbol}).addr(){offset}")
    };
    let specials = arms(abi.special_addresses.iter().map(|(special, addresses)| {
        let tests: Vec<String> = addresses.iter().map(|it| format!("address == {}", address(it))).collect();
        (format!("Special::{special}"), tests.join(" || "))
    }));
    let objects: BTreeSet<_> = handles().filter_map(|value| Some((value.standard, value.object.clone()?))).collect();
    symbols.extend(objects.iter().map(|(_, object)| object.clone()));
    let symbols: String = symbols.iter().map(|symbol| format!("    static mut {symbol}: u8;\n")).collect();

    let mut text = format!(
        "#![allow(unused_imports, unreachable_patterns, clippy::match_single_binding, reason = \"one pattern serves every ABI\")]

use crate::abi::{{Constants, Meaning, Special, Tables}};
use rankwire_abi::{{c_int, c_void, extensions}};

unsafe extern \"C\" {{\n{symbols}}}

impl{parameters} Constants for crate::{module}::{name} {{\n{named}}}

impl{parameters} Tables for crate::{module}::{name} {{
    const HANDLES: &[(usize, c_int, u16)] = &[\n{rows}    ];

    #[inline(always)]
    fn values(meaning: Meaning) -> &'static [(c_int, c_int)] {{
        match meaning {{\n{values}            _ => &[],\n        }}
    }}

    #[inline(always)]
    fn is_special(special: Special, address: *mut c_void) -> bool {{
        let address = address.addr();
        match special {{\n{specials}            _ => false,\n        }}
    }}
}}
",
        module = abi.name,
        values = arms(values),
    );
    if !objects.is_empty() {
        let object = |(handle, object): &(_, _)| format!("    ({handle:#x}, Object(&raw const {object})),\n");
        text += &format!(
            "\nuse crate::{}::Object;\n\n/// The standard's handles, with their objects.\n\
             pub const OBJECTS: &[(u16, Object)] = &[\n{}];\n",
            abi.name,
            objects.iter().map(object).collect::<String>()
        );
    }
    text
}
