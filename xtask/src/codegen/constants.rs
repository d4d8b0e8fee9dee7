//! Reads `constants.txt`, whose first lines explain its notation.

use anyhow::{Context, Result, bail};

/// Constants of one type.
pub struct Section {
    pub kind: Kind,
    pub constants: Vec<Constant>,
}

/// The type of a section's constants.
pub enum Kind {
    Handle {
        name: String,
        tag: String,
    },
    Enum(String),
    Cast(String),
    Errors,
    Int,
    /// The special values of the parameters that have this meaning.
    Special {
        meaning: String,
        are_flags: bool,
    },
}

/// One row.
pub struct Constant {
    pub name: String,
    /// A number, as both C and Rust write it.
    pub value: String,
    /// Whether this is a second name for an earlier constant.
    pub is_alias: bool,
    pub description: String,
}

pub fn parse(text: &str) -> Result<Vec<Section>> {
    super::sections(text)?.into_iter().map(|(heading, rows)| parse_section(heading, &rows)).collect()
}

fn parse_section(heading: &str, rows: &[&str]) -> Result<Section> {
    let kind = match heading.split(' ').collect::<Vec<_>>()[..] {
        ["handle", name, tag] => Kind::Handle { name: name.into(), tag: tag.into() },
        ["enum", name] => Kind::Enum(name.into()),
        ["cast", name] => Kind::Cast(name.into()),
        ["errors"] => Kind::Errors,
        ["int"] => Kind::Int,
        [kind @ ("int" | "flags"), meaning] => Kind::Special { meaning: meaning.into(), are_flags: kind == "flags" },
        _ => bail!("unknown heading [{heading}]"),
    };
    let mut constants: Vec<Constant> = Vec::new();
    for row in rows {
        let (name, rest) = row.split_once(' ').with_context(|| format!("`{row}` has no value"))?;
        let (value, description) = rest.split_once(' ').unwrap_or((rest, ""));
        let original = constants.iter().find(|earlier| earlier.name == value);
        constants.push(Constant {
            name: name.into(),
            value: original.map_or(value, |original| &original.value).into(),
            is_alias: original.is_some(),
            description: description.into(),
        });
    }
    Ok(Section { kind, constants })
}
