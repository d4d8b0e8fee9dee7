//! Checks which of a crate's files name which. These are tests, so that no other task waits for `syn` to build.

use anyhow::{Context, Result, bail, ensure};
use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syn::visit::{self, Visit};

/// A file of a part may name only its own part and those before it.
const ENGINE_PARTS: [&str; 12] = [
    "base",
    "peers",
    "comm",
    "request",
    "wait",
    "p2p",
    "collective",
    "construct",
    "rma",
    "dynamic",
    "tools",
    "runtime",
];

/// The segments of a path from the crate's root.
type Module = Vec<String>;
/// The text of each file, by its module.
type Sources = BTreeMap<Module, String>;

fn read_crate(name: &str) -> Result<Sources> {
    fn read(folder: &Path, parent: &[String], sources: &mut Sources) -> Result<()> {
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let own = Some(stem).filter(|stem| stem != "mod" && stem != "lib");
            let module = Module::from_iter(parent.iter().cloned().chain(own));
            if path.is_dir() {
                read(&path, &module, sources)?;
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                sources.insert(module, std::fs::read_to_string(path)?);
            }
        }
        Ok(())
    }
    let mut sources = Sources::new();
    read(&crate::cargo::root().join("crates").join(name).join("src"), &[], &mut sources).map(|()| sources)
}

/// Collects the paths in one file that lead into its own crate.
struct Paths<'a> {
    sources: &'a Sources,
    /// The module that is being read, which may be an inline one.
    module: Module,
    /// What the names that `use` has brought in stand for.
    imported: BTreeMap<String, Module>,
    found: BTreeSet<Module>,
}

impl Paths<'_> {
    fn note(&mut self, segments: &[String]) -> Option<Module> {
        let child = [&self.module, segments.get(..1)?].concat();
        let mut path = match segments[0].as_str() {
            "crate" => Module::new(),
            "self" => self.module.clone(),
            "super" => self.module.split_last()?.1.to_vec(),
            _ if self.sources.contains_key(&child) => child,
            name => self.imported.get(name)?.clone(),
        };
        for segment in &segments[1..] {
            match segment.as_str() {
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.into()),
            }
        }
        self.found.insert(path.clone());
        Some(path)
    }

    fn note_use(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |segment: &syn::Ident| [prefix, &[segment.to_string()]].concat();
        let (segments, alias) = match tree {
            syn::UseTree::Path(path) => return self.note_use(&with(&path.ident), &path.tree),
            syn::UseTree::Group(group) => return group.items.iter().for_each(|tree| self.note_use(prefix, tree)),
            syn::UseTree::Glob(_) => return drop(self.note(prefix)),
            syn::UseTree::Name(name) => (with(&name.ident), None),
            syn::UseTree::Rename(rename) => (with(&rename.ident), Some(rename.rename.to_string())),
        };
        if let Some(path) = self.note(&segments) {
            self.imported.insert(alias.or(path.last().cloned()).unwrap_or_default(), path);
        }
    }

    /// The body of a macro has no grammar, so any names with `::` between them count as a path.
    fn note_tokens(&mut self, tokens: TokenStream) {
        let (mut segments, mut colons) = (Vec::new(), 0);
        for token in tokens.into_iter().map(Some).chain([None]) {
            match token {
                Some(TokenTree::Punct(punct)) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                Some(TokenTree::Ident(name)) if colons == 2 => segments.push(name.to_string()),
                other => {
                    if segments.len() > 1 {
                        self.note(&segments);
                    }
                    segments.clear();
                    match other {
                        Some(TokenTree::Ident(name)) => segments.push(name.to_string()),
                        Some(TokenTree::Group(group)) => self.note_tokens(group.stream()),
                        _ => {}
                    }
                }
            }
            colons = 0;
        }
    }
}

impl Visit<'_> for Paths<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.note_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.note(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.note_tokens(call.tokens.clone());
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    /// `pub(in path)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn shown(path: &[String]) -> String {
    path.iter().fold("crate".into(), |text, segment| text + "::" + segment)
}

fn paths_in(sources: &Sources, file: &Module) -> Result<BTreeSet<Module>> {
    let syntax = syn::parse_file(&sources[file]).with_context(|| format!("cannot parse {}", shown(file)))?;
    let mut paths = Paths { sources, module: file.clone(), imported: BTreeMap::new(), found: BTreeSet::new() };
    paths.visit_file(&syntax);
    Ok(paths.found)
}

/// The root counts as a file like any other, so its re-exports cannot hide a cycle.
fn check_no_cycle(sources: &Sources) -> Result<()> {
    let file_of = |path: Module| sources.keys().rfind(|file| path.starts_with(file));
    let mut uses = BTreeMap::new();
    for file in sources.keys() {
        let others = paths_in(sources, file)?.into_iter().filter_map(file_of).filter(|&other| other != file);
        uses.insert(file, BTreeSet::from_iter(others));
    }
    // Files that use none of the remaining ones are in no cycle.
    while let Some((&last, _)) = uses.iter().find(|(_, used)| used.iter().all(|other| !uses.contains_key(other))) {
        uses.remove(last);
    }
    let mut trail = Vec::from_iter(uses.keys().next().copied());
    while let Some(&next) = trail.last().and_then(|file| uses[file].iter().find(|other| uses.contains_key(*other))) {
        if let Some(start) = trail.iter().position(|&file| file == next) {
            let cycle = Vec::from_iter(trail[start..].iter().chain([&next]).map(|file| shown(file)));
            bail!("these files use each other: {}", cycle.join(" -> "));
        }
        trail.push(next);
    }
    Ok(())
}

fn check_order(sources: &Sources, parts: &[&str]) -> Result<()> {
    let part_of = |path: &Module| parts.iter().position(|part| path.first().is_some_and(|first| first == part));
    let mut faults = Vec::new();
    for file in sources.keys().filter(|file| !file.is_empty()) {
        let own = part_of(file).with_context(|| format!("{} is in none of the parts", shown(file)))?;
        for path in paths_in(sources, file)? {
            match part_of(&path) {
                Some(part) if part <= own => {}
                Some(_) => faults.push(format!("{} names {}, of a later part", shown(file), shown(&path))),
                None => faults.push(format!("{} names {} through the root", shown(file), shown(&path))),
            }
        }
    }
    ensure!(faults.is_empty(), faults.join("\n"));
    Ok(())
}

#[test]
fn the_c_library_and_the_objects_have_no_cycle_of_files() -> Result<()> {
    ["capi", "objects"].into_iter().try_for_each(|name| check_no_cycle(&read_crate(name)?))
}

#[test]
fn the_parts_of_the_engine_keep_their_order() -> Result<()> {
    check_order(&read_crate("engine")?, &ENGINE_PARTS)
}

/// Ways in which the file `a/inner.rs` can name `b::B`.
const REFERENCES: [&str; 7] = [
    "use crate::b::B;",
    "use crate::{a::A, b::{self}};",
    "use super::super::b::*;",
    "fn f(_: Vec<crate::b::B>) {}",
    "fn f() { assert!(matches!(0, crate::b::B)); }",
    "macro_rules! m { () => { $crate::b::B }; }",
    "mod tests { use super::super::super::b::B; }",
];

fn example(inner: &str) -> Sources {
    let files =
        [("", "pub use b::B;"), ("a", "mod inner;"), ("a inner", inner), ("b", "use crate::a; type B = a::inner::I;")];
    files.map(|(module, text)| (module.split_whitespace().map(String::from).collect(), text.into())).into()
}

#[test]
fn a_cycle_is_caught_however_it_is_written() {
    check_no_cycle(&example("use super::A; pub(in crate::b) struct I; mod tests { use super::*; }")).unwrap();
    for reference in REFERENCES {
        let said = check_no_cycle(&example(reference)).unwrap_err().to_string();
        assert!(said.ends_with(": crate::b -> crate::a::inner -> crate::b"), "{reference}: {said}");
    }
    let said = check_no_cycle(&example("use crate::B;")).unwrap_err().to_string();
    assert!(said.ends_with(": crate -> crate::b -> crate::a::inner -> crate"), "{said}");
}

#[test]
fn a_part_may_name_neither_a_later_one_nor_the_root() {
    let check = |inner| check_order(&example(inner), &["a", "b"]).map_err(|fault| fault.to_string());
    assert_eq!(check("use super::A; use std::mem::take;"), Ok(()));
    for reference in REFERENCES {
        assert!(check(reference).is_err_and(|said| said.ends_with("of a later part")), "{reference}");
    }
    for reference in ["use crate::B;", "use crate::*;", "fn f() { super::super::g() }"] {
        assert!(check(reference).is_err_and(|said| said.ends_with("through the root")), "{reference}");
    }
    assert!(check_order(&example(""), &["a"]).is_err());
}
