//! Every setting that a user can turn, read from the environment.

use std::env;

use rankwire_transport::MAX_PAYLOAD;

use crate::Result;
use crate::error::refuse;

const EAGER_LIMIT: &str = "RANKWIRE_EAGER_LIMIT";

pub(crate) struct Settings {
    /// In place of the transport's own choice.
    pub eager_limit: Option<usize>,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let text = env::var_os(EAGER_LIMIT).unwrap_or_default();
        Ok(Self { eager_limit: eager_limit(text.to_string_lossy().trim())? })
    }
}

fn eager_limit(text: &str) -> Result<Option<usize>> {
    match parse_size::Config::new().with_binary().parse_size(text) {
        _ if text.is_empty() => Ok(None),
        Ok(bytes) if bytes <= MAX_PAYLOAD as u64 => Ok(Some(bytes as usize)),
        _ => refuse!(Arg, "{EAGER_LIMIT} is {text:?}, but must be a number of bytes from 0 to 1GiB, such as 64KiB"),
    }
}

#[cfg(test)]
mod tests {
    use super::eager_limit;

    #[test]
    fn the_eager_limit_is_read_as_users_type_it() {
        for text in ["65536", "64k", "64K", "64KiB", "64 kb"] {
            assert_eq!(eager_limit(text), Ok(Some(65536)));
        }
        assert_eq!((eager_limit("0"), eager_limit("")), (Ok(Some(0)), Ok(None)));
        for text in ["-1", "lots", "2G"] {
            assert!(eager_limit(text).unwrap_err().to_string().contains(text));
        }
    }
}
