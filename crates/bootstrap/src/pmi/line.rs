//! One line of PMI-1: words of the form `key=value`.

/// Far above the limits that servers state for a name, a key and a value together.
const MAX_LINE: usize = 1 << 16;

/// A line from a PMI server.
#[derive(Debug, PartialEq, Eq)]
pub struct Line(String);

impl Line {
    /// Removes the first line from `received`, if all of it is there.
    pub fn take(received: &mut Vec<u8>) -> Result<Option<Self>, &'static str> {
        let Some(end) = received.iter().take(MAX_LINE).position(|&byte| byte == b'\n') else {
            return if received.len() < MAX_LINE { Ok(None) } else { Err("a line has no end") };
        };
        let text = String::from_utf8(received.drain(..=end).collect()).map_err(|_| "a line is not text")?;
        let line = Self(text.trim().to_owned());
        line.field("cmd").ok_or("a line names no command")?;
        Ok(Some(line))
    }

    /// The value of `key`.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.0.split_ascii_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// Whether this is the answer `command`, and reports no failure. Some servers leave out `rc` on success.
    pub fn confirms(&self, command: &str) -> bool {
        self.field("cmd") == Some(command) && self.field("rc").is_none_or(|code| code == "0")
    }

    /// The whole line.
    pub fn text(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_taken_whole_and_fields_by_their_whole_key() {
        let mut received = b"cmd=get_result rc=0 msg=all is well values=1 value=a=b\ncmd=barrier_out\ncmd=pu".to_vec();
        let first = Line::take(&mut received).unwrap().unwrap();
        assert_eq!((first.confirms("get_result"), first.field("value")), (true, Some("a=b")));
        assert!(Line::take(&mut received).unwrap().unwrap().confirms("barrier_out"));
        assert_eq!(Line::take(&mut received), Ok(None));
        received.extend(b"t_result rc=-1\n");
        assert!(!Line::take(&mut received).unwrap().unwrap().confirms("put_result"));
    }

    #[test]
    fn garbage_and_endless_lines_are_refused() {
        for mut received in [b"hello\n".to_vec(), b"cmd=\xff\n".to_vec(), vec![b'x'; MAX_LINE]] {
            assert!(Line::take(&mut received).is_err());
        }
    }
}
