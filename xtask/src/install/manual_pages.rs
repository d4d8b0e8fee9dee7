//! Manual pages, made from the help that the installed commands print.

use super::replace;
use crate::cargo::{self, printed};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

pub fn install(prefix: &Path) -> Result<()> {
    let commands = commands(prefix)?;
    // The sources' date, so that the same sources give the same pages.
    let date = printed(Command::new("date").args(["-u", "+%F", "-r"]).arg(cargo::root().join("Cargo.toml")))?;
    let folder = prefix.join("share/man/man1");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for name in &commands {
        let (summary, flag) = match &**name {
            "mpiexec" | "mpirun" => ("start the ranks of an MPI job", "--help"),
            "rankwire" => ("start, watch and examine MPI jobs", "--help"),
            "tnmpi" => ("plan and contract a tensor network across MPI ranks", "--help"),
            _ => ("compile and link an MPI program", "-showme:help"),
        };
        // `tnmpi` starts MPI, and must not join a job that this installation runs in.
        let mut command = Command::new(prefix.join("bin").join(name));
        command.arg(flag).env_clear().envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        let body = sections(&printed(&mut command)?).with_context(|| format!("in what {name} {flag} prints"))?;
        let others = commands.iter().filter(|&other| other != name).map(|other| format!(".BR {other} (1)"));
        let others = Vec::from_iter(others).join(",\n");
        let (title, date, version) = (name.to_uppercase(), date.trim(), env!("CARGO_PKG_VERSION"));
        // Names and flags are copied from the page, so they are neither hyphenated nor stretched.
        let page = format!(
            ".TH {title} 1 {date} \"Rankwire {version}\"\n.nh\n.ad l\n\
             .SH NAME\n{name} \\- {summary}\n{body}.SH SEE ALSO\n{others}\n"
        );
        replace(&folder.join(format!("{name}.1")), |draft| fs::write(draft, page))?;
    }
    Ok(())
}

/// Our programs and the links to them. A prefix may hold other software too.
fn commands(prefix: &Path) -> Result<BTreeSet<String>> {
    let mut commands = BTreeSet::from(["rankwire".to_owned(), "tnmpi".to_owned()]);
    for entry in fs::read_dir(prefix.join("bin"))? {
        let entry = entry?;
        if entry.path().read_link().is_ok_and(|target| target == Path::new("rankwire")) {
            commands.insert(entry.file_name().to_string_lossy().into_owned());
        }
    }
    Ok(commands)
}

/// A help text has paragraphs of three kinds: the usage, prose, and lists, whose lines are indented under a heading.
fn sections(help: &str) -> Result<String> {
    let (mut synopsis, mut prose, mut lists) = (String::new(), Vec::new(), String::new());
    for paragraph in help.split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()) {
        let (first, rest) = paragraph.split_once('\n').unwrap_or((paragraph, ""));
        if let Some(usage) = ["Usage:", "usage:"].iter().find_map(|label| paragraph.strip_prefix(label)) {
            synopsis = Vec::from_iter(usage.lines().map(line)).join(".br\n");
        } else if let Some(heading) = first.strip_suffix(':').filter(|_| rest.starts_with(' ')) {
            lists += &format!(".SH {}{}", line(&heading.to_uppercase()), list(rest));
        } else if first.starts_with(' ') {
            lists += &list(paragraph);
        } else {
            prose.push(String::from_iter(paragraph.lines().map(line)));
        }
    }
    ensure!(!synopsis.is_empty(), "there is no line 'Usage:'");
    let description =
        if prose.is_empty() { String::new() } else { format!(".SH DESCRIPTION\n{}", prose.join(".PP\n")) };
    Ok(format!(".SH SYNOPSIS\n{synopsis}{description}{lists}"))
}

/// An entry is indented by two spaces, and two more end its term. Lines that are indented further continue it.
fn list(lines: &str) -> String {
    let entry = |text: &str| match text.strip_prefix("  ").filter(|entry| !entry.starts_with(' ')) {
        Some(entry) => match entry.trim_end().split_once("  ") {
            Some((term, meaning)) => format!(".TP\n\\fB{}\\fR\n{}", escaped(term), line(meaning)),
            None => format!(".TP\n\\fB{}\\fR\n", escaped(entry)),
        },
        None => line(text),
    };
    lines.lines().map(entry).collect()
}

/// A line of text. One that began with a dot would be a request.
fn line(text: &str) -> String {
    let text = escaped(text);
    format!("{}{text}\n", if text.starts_with('.') { "\\&" } else { "" })
}

/// Keeps roff from reading these characters as its own, or from printing look-alikes that a shell would not take.
fn escaped(text: &str) -> String {
    let escapes = [('\\', "\\e"), ('-', "\\-"), ('\'', "\\(aq"), ('`', "\\(ga"), ('~', "\\(ti"), ('^', "\\(ha")];
    escapes.iter().fold(text.trim().to_owned(), |text, (character, escape)| text.replace(*character, escape))
}

#[cfg(test)]
mod tests {
    use super::sections;

    #[test]
    fn each_kind_of_paragraph_has_its_section() {
        let help = "Does\n.this\\\n\nusage: x [-n]\n  x y\n\nIts flags:\n  -n N  one\n        two\n  --a, --b\n     `c`\n\n  \
                    -h\n\nMore.\n";
        let page = [
            ".SH SYNOPSIS\nx [\\-n]\n.br\nx y\n",
            ".SH DESCRIPTION\nDoes\n\\&.this\\e\n.PP\nMore.\n",
            ".SH ITS FLAGS\n.TP\n\\fB\\-n N\\fR\none\ntwo\n.TP\n\\fB\\-\\-a, \\-\\-b\\fR\n\\(gac\\(ga\n.TP\n\\fB\\-h\\fR\n",
        ];
        assert_eq!(sections(help).unwrap(), page.concat());
        assert!(sections("cc: no input files\n").is_err());
    }
}
