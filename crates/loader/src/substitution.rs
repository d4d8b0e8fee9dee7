//! Deciding what the loader opens in place of what it was asked for.

use crate::library_file::{self, Contents};
use crate::names::{self, Name};
use crate::startup::Startup;
use core::ffi::CStr;
use heapless::Vec;

const OWN_FILE: &[u8] = b"librankwire_loader.so";
/// The loader ignores an entry of `LD_AUDIT` from 255 bytes, so this leaves room for any name of ours.
const LONGEST_PATH: usize = 320;

/// Why the loader shows us a name.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// A program or a library asks for it.
    Request,
    /// It is a path that the search for a bare name is about to try.
    Candidate,
    /// The same, in one of the system's folders, which come last, after the cache that lists them.
    LastResort,
}

pub enum Decision<'a> {
    Keep,
    Open(&'a CStr),
    /// It is an MPI with another ABI than ours, which would make each rank a world of one.
    Refuse {
        who: &'a [u8],
    },
}

/// What is kept of the environment, which a program may overwrite.
pub struct Substitution {
    /// The folder of this library, with a final slash, and then the name of the last answer.
    path: Vec<u8, LONGEST_PATH>,
    folder_length: usize,
    /// The rank and the program, in words, unless it may be a world of one.
    one_of_several: Option<Vec<u8, LONGEST_PATH>>,
}

impl Substitution {
    pub fn new(startup: Startup) -> Option<Self> {
        let (program, variable) = (startup.program(), |name: &[u8]| startup.variable(name));
        let mut auditors = variable(b"LD_AUDIT")?.split(|&byte| byte == b':');
        let folder = auditors.find_map(|path| path.strip_suffix(OWN_FILE))?;
        let may_run_alone = variable(b"RANKWIRE_SIZE").is_none_or(|size| size == b"1")
            || variable(b"RANKWIRE_ALLOW_OTHER_MPI") == Some(b"1");
        let rank = variable(b"RANKWIRE_RANK").filter(|_| !may_run_alone);
        let describe =
            |rank: &[u8]| [b"rank ", rank, b": ", program].into_iter().flatten().copied().take(LONGEST_PATH).collect();
        Some(Self { path: folder.try_into().ok()?, folder_length: folder.len(), one_of_several: rank.map(describe) })
    }

    pub fn decide(&mut self, wanted: &CStr, step: Step) -> Decision<'_> {
        let is_bare = !wanted.to_bytes().contains(&b'/');
        let ours = match names::classify(wanted.to_bytes()) {
            // A program that tries several paths, as mpi4py does, should settle on the ABI that is installed there.
            Name::Replaced(ours) if is_bare || library_file::exists(wanted) => ours,
            Name::CxxBindings(ours) if step == Step::LastResort && !library_file::exists(wanted) => ours,
            Name::Uncertain if !is_bare => match library_file::read(wanted) {
                Some(Contents { soname: Name::Replaced(ours), .. }) => ours,
                Some(Contents { is_mpi: true, .. }) => {
                    return self.one_of_several.as_deref().map_or(Decision::Keep, |who| Decision::Refuse { who });
                }
                _ => return Decision::Keep,
            },
            _ => return Decision::Keep,
        };
        self.installed(ours).map_or(Decision::Keep, Decision::Open)
    }

    /// The path of our library `name`, unless this prefix was built without it.
    fn installed(&mut self, name: &str) -> Option<&CStr> {
        self.path.truncate(self.folder_length);
        self.path.extend_from_slice(name.as_bytes()).ok()?;
        self.path.push(0).ok()?;
        CStr::from_bytes_with_nul(&self.path).ok().filter(|path| library_file::exists(path))
    }
}
