//! What the code blocks of one page ask for.

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

#[derive(Debug)]
pub struct Example {
    /// The page and the line.
    pub place: String,
    pub code: String,
    /// If not, it is only compiled.
    pub runs: bool,
}

#[derive(Debug, Default)]
pub struct Page {
    /// The commands that are not marked, in order.
    pub script: String,
    /// The names and texts of the files that they use.
    pub files: Vec<(String, String)>,
    pub rust: Vec<Example>,
    pub c: Vec<Example>,
    /// The tests that the marks name.
    pub stand_ins: Vec<String>,
}

/// The test that a comment `needs WHAT; tested by TEST` names.
fn mark(line: &str) -> Option<String> {
    let (_, reason) = ["# needs ", "// needs ", "/* needs "].iter().find_map(|start| line.split_once(start))?;
    reason.split_once("; tested by ")?.1.split_whitespace().next().map(str::to_owned)
}

/// The name in a first line such as `/* hello.c */` or `# CMakeLists.txt`.
fn file_name(code: &str) -> Option<&str> {
    let comment = ["/* ", "// ", "# "].iter().find_map(|start| code.lines().next()?.strip_prefix(start))?;
    let name = comment.trim_end_matches(" */");
    (!name.contains([' ', '/']) && !name.ends_with('.')).then_some(name)
}

impl Page {
    pub fn parse(name: &str, markdown: &str) -> Result<Self> {
        let (mut page, mut events) = (Self::default(), Parser::new(markdown).into_offset_iter());
        while let Some((event, span)) = events.next() {
            let Event::Start(Tag::CodeBlock(kind)) = event else { continue };
            let text = |(event, _)| if let Event::Text(text) = event { Some(text.into_string()) } else { None };
            let code: String = events.by_ref().map_while(text).collect();
            let language = match &kind {
                CodeBlockKind::Fenced(language) => language,
                CodeBlockKind::Indented if code.starts_with("rankwire:") => "text",
                CodeBlockKind::Indented if code.starts_with('{') => "json",
                CodeBlockKind::Indented => "sh",
            };
            let line = markdown[..span.start].matches('\n').count() + 1;
            page.add(language, code, format!("{name}:{line}")).with_context(|| format!("line {line}"))?;
        }
        for (name, _) in &page.files {
            let mentions = |(other, text): &(String, String)| other != name && text.contains(name);
            let is_used = page.script.contains(name) || page.files.iter().any(mentions);
            ensure!(is_used || name == "CMakeLists.txt" && page.script.contains("cmake"), "no command uses {name}");
        }
        Ok(page)
    }

    fn add(&mut self, language: &str, code: String, place: String) -> Result<()> {
        let stand_in = code.lines().find_map(mark);
        let runs = stand_in.is_none();
        match (language, file_name(&code)) {
            ("text", _) => return Ok(()),
            ("sh", _) => {
                self.add_commands(&code);
                return Ok(());
            }
            ("json", _) => serde_json::Deserializer::from_str(&code)
                .into_iter::<serde_json::Value>()
                .try_for_each(|it| it.map(drop))?,
            // `no_run` speaks to rustdoc, which has no launcher.
            ("rust" | "rust,no_run", _) => self.rust.push(Example { place, code, runs }),
            (_, Some(name)) => self.files.push((name.to_owned(), code)),
            ("c", None) => self.c.push(Example { place, code, runs }),
            _ if !runs => {}
            _ => bail!("a block of '{language}' is neither run nor marked; see docs/testing.md"),
        }
        self.stand_ins.extend(stand_in);
        Ok(())
    }

    /// A mark covers its command, or from a line of its own the rest of the block.
    fn add_commands(&mut self, code: &str) {
        for command in code.replace("\\\n", "").lines() {
            match mark(command) {
                None => self.script.extend([command, "\n"]),
                Some(test) => {
                    self.stand_ins.push(test);
                    if command.starts_with('#') {
                        break;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Page;

    #[test]
    fn a_command_is_run_unless_it_names_its_test() {
        let text = "    a \\\n    b\n    c  # needs a cluster; tested by one\n    d  # needs luck\n\
                    \x20   # needs an adapter; tested by two\n    e\n\nThen:\n\n    rankwire: said\n\n```sh\nf\n```\n";
        let page = Page::parse("page", text).unwrap();
        assert_eq!(page.script, "a b\nd  # needs luck\nf\n");
        assert_eq!(page.stand_ins, ["one", "two"]);
    }

    #[test]
    fn a_block_that_is_neither_run_nor_marked_is_refused() {
        for block in ["\nx", "python\nx", "rust,ignore\nx", "json\n{", "c\n/* unused.c */"] {
            assert!(Page::parse("page", &format!("```{block}\n```\n")).is_err(), "{block}");
        }
    }
}
