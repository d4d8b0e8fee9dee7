//! The names of MPI libraries, and which of ours stands for each.

/// Our libraries, relative to the folder of this one.
const ENGINE: &str = "../libmpi_abi.so.1";
const FORTRAN: &str = "../librankwire_fortran.so.1";
const MPICH: &str = "libmpi.so.12";
const MPICH_FORTRAN: &str = "libmpifort.so.12";
const OPEN_MPI: &str = "libmpi.so.40";
const OPEN_MPI_FORTRAN: &str = "libmpi_mpifh.so.40";

/// What a file name says.
#[derive(Debug, PartialEq)]
pub enum Name {
    /// This library of ours replaces it.
    Replaced(&'static str),
    /// C++ bindings, which run on top of this library of ours.
    CxxBindings(&'static str),
    /// It may be an MPI, but only the file can tell which.
    Uncertain,
    /// Any other library.
    Unrelated,
}

/// Takes a path, a file name or a soname.
pub fn classify(path: &[u8]) -> Name {
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let mut parts = file.split(|&byte| byte == b'.');
    let (Some(stem), Some(b"so")) = (parts.next(), parts.next()) else { return Name::Unrelated };
    match (without_suffixes(stem), parts.next().unwrap_or_default()) {
        (b"libmpi_abi", b"1" | b"") => Name::Replaced(ENGINE),
        (b"librankwire_fortran", b"1" | b"") => Name::Replaced(FORTRAN),
        (b"libmpi" | b"libmpich" | b"libmpi_gnu", b"12") => Name::Replaced(MPICH),
        (b"libmpifort" | b"libmpichfort" | b"libmpifort_gnu", b"12") => Name::Replaced(MPICH_FORTRAN),
        (b"libmpicxx" | b"libmpichcxx", b"12") => Name::CxxBindings(MPICH),
        (b"libmpi", b"40") => Name::Replaced(OPEN_MPI),
        (b"libmpi_mpifh" | b"libmpi_usempi" | b"libmpi_usempi_ignore_tkr" | b"libmpi_usempif08", b"40") => {
            Name::Replaced(OPEN_MPI_FORTRAN)
        }
        (b"libmpi_cxx", b"40") => Name::CxxBindings(OPEN_MPI),
        (b"libmpi" | b"libmpich" | b"libmpi_gnu" | b"libmpifort" | b"libmpichfort" | b"libmpi_mpifh", _) => {
            Name::Uncertain
        }
        _ => Name::Unrelated,
    }
}

/// Drops what packagers add: auditwheel's `-1a2b3c4d`, Debian's `-gfortran`, and the compiler's version in Cray's
/// `libmpi_gnu_123`.
fn without_suffixes(stem: &[u8]) -> &[u8] {
    let is_hash = |part: &[u8]| part.len() == 8 && part.iter().all(u8::is_ascii_hexdigit);
    let mut parts = stem.split(|&byte| byte == b'-');
    let first = parts.next().unwrap_or(stem);
    if !parts.all(|part| part == b"gfortran" || is_hash(part)) {
        return stem;
    }
    let digits = first.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    first[..first.len() - digits].strip_suffix(b"_").unwrap_or(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_are(expected: Name, names: &str) {
        names.split_whitespace().for_each(|name| assert_eq!(classify(name.as_bytes()), expected, "{name}"));
    }

    #[test]
    fn each_packager_s_spelling_is_replaced() {
        all_are(Name::Replaced(ENGINE), "libmpi_abi.so libmpi_abi.so.1 /opt/a.b/libmpi_abi.so.1.0.0");
        all_are(Name::Replaced(MPICH), "libmpi.so.12.5.2 libmpich.so.12 libmpi-1a2b3c4d.so.12.4 libmpi_gnu_123.so.12");
        all_are(Name::Replaced(MPICH_FORTRAN), "libmpifort.so.12 libmpichfort.so.12 libmpifort_gnu_91.so.12");
        all_are(Name::Replaced(OPEN_MPI), "libmpi.so.40 libmpi-96973f99-934c22de.so.40.30.4");
        all_are(Name::Replaced(OPEN_MPI_FORTRAN), "libmpi_usempif08.so.40 libmpi_mpifh-gfortran.so.40.30.0");
    }

    #[test]
    fn a_name_with_no_known_version_is_uncertain() {
        all_are(Name::Uncertain, "libmpi.so libmpi.so.20 libmpi.so.120 libmpi.so.4 /usr/lib/libmpich.so");
    }

    #[test]
    fn similar_names_are_left_alone() {
        all_are(Name::Unrelated, "libmpiseq.so.12 libmpiP.so libmpir.so.12 libmpi_ilp64.so libmpi-stub.so.12 libmpi.a");
        all_are(Name::Unrelated, "libmpifort_abi.so.1 libmpi.so.12/libm.so.6 libmpi_mpifh-flang.so.40 libmpi");
    }
}
