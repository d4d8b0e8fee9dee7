//! The types and constants of PMIx that Rankwire uses. Versions 2 to 6 agree on them, except where noted.

use std::ffi::{CStr, c_char, c_int};

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const ERR_LOST_CONNECTION: Status = -61;
/// What versions 2 and 3 report instead.
pub const ERR_LOST_CONNECTION_TO_SERVER: Status = -101;

pub const BOOL: u16 = 1;
pub const UINT32: u16 = 14;
pub const BYTE_OBJECT: u16 = 27;

/// The scope of a value that ranks on all hosts can read.
pub const GLOBAL: u8 = 3;
/// Stands for the whole job.
pub const RANK_WILDCARD: u32 = u32::MAX - 1;

pub const JOB_SIZE: &CStr = c"pmix.job.size";
pub const UNIV_SIZE: &CStr = c"pmix.univ.size";
pub const APPNUM: &CStr = c"pmix.appnum";
pub const COLLECT_DATA: &CStr = c"pmix.collect";
pub const OPTIONAL: &CStr = c"pmix.optional";

/// `pmix_proc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Proc {
    pub nspace: [c_char; 256],
    pub rank: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByteObject {
    pub bytes: *const u8,
    pub size: usize,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub uint32: u32,
    pub bo: ByteObject,
    /// The largest member since version 3. Version 2 has only two words, so the library's values are never read whole.
    pub whole: [usize; 3],
}

/// `pmix_value_t`.
#[repr(C)]
pub struct Value {
    pub kind: u16,
    pub data: Data,
}

/// `pmix_info_t`. Its size varies with that of [`Data`], so no call is given more than one.
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    /// Turns the option `name` on.
    pub fn flag(name: &CStr) -> Self {
        let mut info = Self { key: [0; 512], flags: 0, value: Value { kind: BOOL, data: Data { whole: [0; 3] } } };
        info.key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        info.value.data.flag = true;
        info
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;
    use std::process::Command;

    #[test]
    fn layouts_and_constants_are_those_of_the_installed_header() {
        let flags = Command::new("pkg-config").args(["--cflags", "pmix >= 4"]).output();
        let Some(flags) = flags.ok().filter(|flags| flags.status.success()) else {
            assert!(std::env::var_os("CI").is_none(), "this test needs pkg-config and the headers of PMIx 4 or later");
            return eprintln!("skipped: this test needs pkg-config and the headers of PMIx 4 or later");
        };
        macro_rules! constants {
            ($($name:ident)*) => { [$(format!("PMIX_{} == {}", stringify!($name), $name)),*] };
        }
        macro_rules! keys {
            ($($name:ident)*) => { [$(format!("!__builtin_strcmp(PMIX_{}, {:?})", stringify!($name), $name)),*] };
        }
        let numbers = constants!(SUCCESS ERR_LOST_CONNECTION ERR_LOST_CONNECTION_TO_SERVER BOOL UINT32 BYTE_OBJECT GLOBAL RANK_WILDCARD);
        let keys = keys!(JOB_SIZE UNIV_SIZE APPNUM COLLECT_DATA OPTIONAL);
        let layouts = [
            ("sizeof(pmix_status_t)", size_of::<Status>()),
            ("sizeof(pmix_scope_t)", size_of_val(&GLOBAL)),
            ("sizeof(pmix_data_type_t)", size_of_val(&BOOL)),
            ("sizeof(pmix_proc_t)", size_of::<Proc>()),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
            ("sizeof(pmix_value_t)", size_of::<Value>()),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data)),
            ("offsetof(pmix_byte_object_t, size)", offset_of!(ByteObject, size)),
            ("sizeof(pmix_info_t)", size_of::<Info>()),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags)),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value)),
        ];
        let layouts = layouts.map(|(theirs, ours)| format!("{theirs} == {ours}"));
        let claims = numbers.iter().chain(&keys).chain(&layouts);
        let source: String = claims.map(|claim| format!("_Static_assert({claim}, {claim:?});\n")).collect();
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&file, format!("#include <stddef.h>\n#include <pmix.h>\n{source}")).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(String::from_utf8_lossy(&flags.stdout).split_whitespace()).arg("-fsyntax-only").arg(file.path());
        assert!(compiler.status().unwrap().success());
    }
}
