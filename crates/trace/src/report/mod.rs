//! Makes one page of a trace, of a profile, or of two profiles.

mod advice;
mod paths;
mod profile;
mod tally;
mod trace;

use std::path::Path;

use serde_json::Value;

use crate::Error;
use crate::profile::file::Profile;
use crate::storage::Input;

/// The page for the trace or the profile at `path`, as HTML that needs no other file.
///
/// One that stops short, as when the launcher was killed or still runs, gives a page that says so.
pub fn report(path: impl AsRef<Path>) -> Result<String, Error> {
    let input = Input::open(path.as_ref())?;
    let file = file_name(input.path);
    Ok(if input.is_profile()? {
        let scripts = [include_str!("page/traffic.js"), include_str!("page/profile.js")];
        page(&file, include_str!("page/profile.html"), &scripts, &profile::data(&Profile::read(&input)?))
    } else {
        let scripts =
            [include_str!("page/traffic.js"), include_str!("page/trace.js"), include_str!("page/timeline.js")];
        page(&file, include_str!("page/trace.html"), &scripts, &trace::data(input)?)
    })
}

/// The page that sets two profiles side by side.
pub fn compare(before: impl AsRef<Path>, after: impl AsRef<Path>) -> Result<String, Error> {
    let read = |path| {
        let input = Input::open(path)?;
        if !input.is_profile()? {
            return Err(input.refusal("only profiles can be compared, and this is none: run with `mpiexec --profile`"));
        }
        Profile::read(&input)
    };
    let paths = [before.as_ref(), after.as_ref()];
    let mut names = paths.map(file_name);
    if names[0] == names[1] {
        names = paths.map(|path| path.display().to_string());
    }
    let data = profile::comparison(&names, [&read(paths[0])?, &read(paths[1])?]);
    Ok(page(&names.join(" → "), include_str!("page/comparison.html"), &[include_str!("page/comparison.js")], &data))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn page(title: &str, body: &str, scripts: &[&str], data: &Value) -> String {
    // With no `<` in it, no name can end a script element. The page's code sets names only as text.
    let [title, data] = [&title.into(), data].map(|json: &Value| json.to_string().replace('<', "\\u003c"));
    format!(
        include_str!("page/page.html"),
        style = include_str!("page/style.css"),
        body = body,
        title = title,
        data = data,
        elements = include_str!("page/elements.js"),
        scripts = scripts.concat(),
    )
}
