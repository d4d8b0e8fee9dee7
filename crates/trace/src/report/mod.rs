//! Makes one page of a trace. The file is read twice: for its extent and its clocks, then for what the page shows.

mod hints;
mod reading;
mod summary;
mod survey;
mod texts;
mod timeline;

use std::path::Path;

use serde_json::json;

use crate::Error;
use reading::Trace;
use summary::Summary;
use survey::Survey;
use texts::Texts;
use timeline::Timeline;

/// The page for the trace at `path`, as HTML that needs no other file.
///
/// A trace that stops short, as when the launcher was killed or still runs, gives a page that says so.
pub fn report(path: impl AsRef<Path>) -> Result<String, Error> {
    let path = path.as_ref();
    let mut trace = Trace::open(path)?;
    let mut survey = Survey::default();
    let extent = trace.read(&mut |item| survey.add(&item))?;
    let job = survey.finish(&extent);

    let (mut texts, mut summary, mut timeline) = (Texts::new(), Summary::new(&job), Timeline::new(&job));
    trace.read(&mut |mut item| {
        job.align(&mut item);
        summary.add(&item, &mut texts);
        timeline.add(&item, &mut texts);
    })?;

    let data = json!({
        "file": path.file_name().unwrap_or_default().to_string_lossy(),
        "ranks": job.ranks,
        "start": job.start,
        "end": job.end,
        "hints": hints::find(&job, &summary, &texts),
        "notes": hints::caveats(&job, &extent, summary.overflowed || texts.overflowed),
        "summary": summary.to_json(&texts),
        "timeline": timeline.into_json(),
        "texts": texts.all(),
    });
    // With no `<` in it, no name can end the script element. The page's code sets names only as text.
    let data = data.to_string().replace('<', "\\u003c");
    Ok(format!(
        include_str!("page/page.html"),
        style = include_str!("page/style.css"),
        data = data,
        tables = include_str!("page/tables.js"),
        timeline = include_str!("page/timeline.js"),
    ))
}
