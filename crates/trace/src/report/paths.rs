//! Shortens the paths in places such as `/home/ada/solver/src/halo.c:7`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Gives each file the shortest end of its path that no other file has.
pub(super) struct Paths(HashMap<String, String>);

/// A function of C++, such as `operator/`, has no line.
fn file_and_line(place: &str) -> Option<(&str, &str)> {
    place.rsplit_once(':').filter(|(_, line)| !line.is_empty() && line.bytes().all(|byte| byte.is_ascii_digit()))
}

fn ends(file: &str) -> impl Iterator<Item = &str> {
    file.rmatch_indices('/').map(|(slash, _)| &file[slash + 1..]).chain([file])
}

impl Paths {
    pub fn new<'a>(places: impl Iterator<Item = &'a str>) -> Self {
        let files: BTreeSet<_> = places.filter_map(|place| Some(file_and_line(place)?.0)).collect();
        let mut owners = HashMap::<&str, u32>::new();
        files.iter().flat_map(|file| ends(file)).for_each(|end| *owners.entry(end).or_default() += 1);
        Self(
            files
                .iter()
                .map(|&file| (file.into(), ends(file).find(|end| owners[end] == 1).unwrap_or(file).into()))
                .collect(),
        )
    }

    pub fn shorten(&self, place: &str) -> String {
        let short = file_and_line(place).and_then(|(file, line)| Some(format!("{}:{line}", self.0.get(file)?)));
        short.unwrap_or_else(|| place.into())
    }

    /// The whole path of each file that was shortened, for the page to show when it is pointed at.
    pub fn whole(&self) -> BTreeMap<&str, &str> {
        self.0.iter().filter(|(whole, short)| whole != short).map(|(whole, short)| (&**short, &**whole)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_only_what_tells_it_from_the_others() {
        let cases = [
            ("/home/ada/src/halo.c:7", "halo.c:7"),
            ("/home/ada/src/halo.c:9", "halo.c:9"),
            ("/home/ada/src/io/main.c:1", "io/main.c:1"),
            ("/home/ada/src/mesh/main.c:1", "mesh/main.c:1"),
            ("main.c:2", "main.c:2"),
            ("Field::operator/+0x1c", "Field::operator/+0x1c"),
        ];
        let paths = Paths::new(cases.iter().map(|case| case.0));
        cases.iter().for_each(|(whole, short)| assert_eq!(paths.shorten(whole), *short));
        assert_eq!(paths.whole()["halo.c"], "/home/ada/src/halo.c");
    }
}
