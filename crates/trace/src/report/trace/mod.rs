//! The data of a trace's page. The file is read twice: for its extent and its clocks, then for what the page shows.

mod hints;
mod reading;
mod summary;
mod survey;
mod texts;
mod timeline;

use serde_json::{Value, json};

use crate::Error;
use crate::storage::Input;
use reading::Trace;
use summary::Summary;
use survey::Survey;
use texts::Texts;
use timeline::Timeline;

pub(super) fn data(input: Input) -> Result<Value, Error> {
    let mut trace = Trace::new(input);
    let mut survey = Survey::default();
    let extent = trace.read(&mut |item| survey.add(&item))?;
    let job = survey.finish(&extent);

    let (mut texts, mut summary, mut timeline) = (Texts::new(), Summary::new(&job), Timeline::new(&job));
    trace.read(&mut |mut item| {
        job.align(&mut item);
        summary.add(&item, &mut texts);
        timeline.add(&item, &mut texts);
    })?;

    let paths = texts.shorten_places();
    Ok(json!({
        "paths": paths.whole(),
        "rankTime": job.rank_time(),
        "ranks": job.ranks,
        "start": job.start,
        "end": job.end,
        "hints": hints::find(&job, &extent, &summary, &texts),
        "notes": hints::caveats(&job, &extent, summary.overflowed || texts.overflowed),
        "summary": summary.to_json(&texts),
        "timeline": timeline.into_json(),
        "texts": texts.all(),
    }))
}
