//! Reads one page: its code blocks, and the HTML comments that say how to test them.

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
    /// A shell script that writes the page's files and runs its commands, in the page's order.
    pub script: String,
    pub rust: Vec<Example>,
    pub c: Vec<Example>,
    /// The tests that stand in for what cannot be run here.
    pub stand_ins: Vec<String>,
    /// The lines that the script must print, in order.
    output: Vec<String>,
    files: Vec<String>,
}

/// What the comments before a block say about it.
#[derive(Default, PartialEq)]
struct Notes {
    /// How each command that cannot be run here begins. An empty beginning covers the whole block.
    skipped: Vec<String>,
    /// The exit status of the block's last command.
    status: Option<u8>,
    is_output: bool,
}

/// The name in a first line such as `/* hello.c */` or `# CMakeLists.txt`.
fn file_name(code: &str) -> Option<&str> {
    let comment = ["/* ", "// ", "# ", "! "].iter().find_map(|start| code.lines().next()?.strip_prefix(start))?;
    let name = comment.trim_end_matches(" */");
    (!name.contains([' ', '/']) && !name.ends_with('.')).then_some(name)
}

impl Page {
    pub fn parse(name: &str, markdown: &str) -> Result<Self> {
        let (mut page, mut notes) = (Self::default(), Notes::default());
        let mut events = Parser::new(markdown).into_offset_iter();
        while let Some((event, span)) = events.next() {
            let place = || format!("{name}:{}", markdown[..span.start].matches('\n').count() + 1);
            match event {
                Event::Html(html) => page.read_note(&html, &mut notes).with_context(place)?,
                Event::Start(Tag::CodeBlock(kind)) => {
                    let text = |(event, _)| if let Event::Text(text) = event { Some(text.into_string()) } else { None };
                    let code = events.by_ref().map_while(text).collect();
                    let language = if let CodeBlockKind::Fenced(language) = &kind { language } else { "" };
                    page.add(language, code, std::mem::take(&mut notes), place()).with_context(place)?;
                }
                Event::Text(_) => ensure!(notes == Notes::default(), "{}: a note must be followed by a block", place()),
                _ => {}
            }
        }
        for name in &page.files {
            // Writing a file names it twice: in the command, and in its first line.
            let writings = page.files.iter().filter(|other| *other == name).count();
            let is_used = page.script.matches(name).count() > 2 * writings;
            ensure!(is_used || name == "CMakeLists.txt" && page.script.contains("cmake -"), "no command uses {name}");
        }
        Ok(page)
    }

    /// Fails unless `printed` has each line that the page shows as output.
    pub fn check_output(&self, printed: &str) -> Result<()> {
        let mut lines = printed.lines();
        for shown in &self.output {
            let is_printed = lines.any(|line| line == shown);
            ensure!(is_printed, "the page shows a line that was not printed:\n{shown}\n\n{printed}");
        }
        Ok(())
    }

    fn read_note(&mut self, html: &str, notes: &mut Notes) -> Result<()> {
        let Some(note) = html.trim().strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->")) else {
            return Ok(());
        };
        if let Some((reason, test)) = note.split_once("; tested by ") {
            let (command, _) = reason.split_once("needs ").context("the note does not say what is needed")?;
            notes.skipped.push(command.trim().trim_matches('`').to_owned());
            self.stand_ins.push(test.to_owned());
        } else if let Some(status) = note.strip_prefix("exits with ") {
            notes.status = Some(status.parse()?);
        }
        notes.is_output |= note == "output";
        Ok(())
    }

    fn add(&mut self, language: &str, code: String, notes: Notes, place: String) -> Result<()> {
        ensure!(!code.contains("; tested by "), "a note belongs in an HTML comment before the block");
        let runs = notes.skipped.is_empty();
        match (language, file_name(&code)) {
            ("text", _) if notes.is_output => self.output.extend(code.lines().map(String::from)),
            ("text", _) => {}
            ("sh", _) => self.add_commands(&code, &notes)?,
            ("json", _) => serde_json::Deserializer::from_str(&code)
                .into_iter::<serde_json::Value>()
                .try_for_each(|it| it.map(drop))?,
            // `no_run` speaks to rustdoc, which has no launcher.
            ("rust" | "rust,no_run", _) => self.rust.push(Example { place, code, runs }),
            (_, Some(name)) => {
                self.script += &format!("cat > {name} <<'END_OF_FILE'\n{code}END_OF_FILE\n");
                self.files.push(name.to_owned());
            }
            ("c", None) => self.c.push(Example { place, code, runs }),
            _ if !runs => {}
            _ => bail!("a block of '{language}' is neither run nor given a note; see docs/developing.md"),
        }
        Ok(())
    }

    fn add_commands(&mut self, code: &str, notes: &Notes) -> Result<()> {
        let code = code.replace("\\\n", "");
        let mut commands: Vec<&str> = code.lines().collect();
        for start in &notes.skipped {
            ensure!(commands.iter().any(|command| command.starts_with(start)), "no command begins with '{start}'");
            commands.retain(|command| !command.starts_with(start));
        }
        for (index, command) in commands.iter().enumerate() {
            self.script += &match notes.status.filter(|_| index + 1 == commands.len()) {
                Some(status) => format!("status=0; {{ {command}\n}} || status=$?; test $status = {status}\n"),
                None => format!("{command}\n"),
            };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Page;

    fn parse(blocks: &[(&str, &str)]) -> anyhow::Result<Page> {
        let text: String = blocks.iter().map(|(notes, block)| format!("{notes}\n```{block}\n```\n\n")).collect();
        Page::parse("page", &text)
    }

    #[test]
    fn a_command_is_run_unless_a_note_names_its_test() {
        let page = parse(&[
            ("<!-- `c d` needs a cluster; tested by one -->", "sh\na \\\nb\nc d e\nc"),
            ("<!-- needs an adapter; tested by two -->", "sh\nf\ng"),
            ("<!-- any other comment -->", "sh\nh"),
        ])
        .unwrap();
        assert_eq!(page.script, "a b\nc\nh\n");
        assert_eq!(page.stand_ins, ["one", "two"]);
    }

    #[test]
    fn a_script_rewrites_files_in_order_and_insists_on_an_exit_status() {
        let succeeds = |last: &str| {
            let page = parse(&[
                ("", "c\n/* a.c */\nold"),
                ("", "sh\ngrep -q old a.c"),
                ("", "c\n/* a.c */\nnew"),
                ("<!-- exits with 1 -->", &format!("sh\ntrue\n{last}")),
            ]);
            let (folder, mut bash) = (tempfile::tempdir().unwrap(), std::process::Command::new("bash"));
            bash.args(["-ec", &page.unwrap().script]).current_dir(&folder).status().unwrap().success()
        };
        assert!(succeeds("grep -q old a.c    # fails"));
        assert!(!succeeds("grep -q new a.c"));
    }

    #[test]
    fn shown_output_must_be_printed_in_order() {
        let page = parse(&[("<!-- output -->", "text\na\nb"), ("", "text\nc")]).unwrap();
        assert!(page.check_output("a\nmore\nb\n").is_ok());
        assert!(page.check_output("b\na\n").is_err());
    }

    #[test]
    fn a_block_that_would_go_untested_is_refused() {
        for block in ["\nx", "python\nx", "rust,ignore\nx", "json\n{", "c\n/* unused.c */"] {
            assert!(parse(&[("", block)]).is_err(), "{block}");
        }
    }

    #[test]
    fn a_misplaced_note_is_refused() {
        assert!(parse(&[("", "sh\na  # needs luck; tested by one")]).is_err());
        assert!(parse(&[("<!-- `b` needs luck; tested by one -->", "sh\na")]).is_err());
        assert!(parse(&[("<!-- needs luck; tested by one -->\nProse.", "sh\na")]).is_err());
    }
}
