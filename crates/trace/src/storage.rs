//! How the JSON of a trace or a profile is stored: with gzip, unless the file's name ends in `.json`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::{Compression, Crc, bufread::GzDecoder, write::GzEncoder};

use crate::Error;

/// `mpiexec` compresses for all ranks, which wait if it falls behind. Higher levels save little and take much longer.
const LEVEL: Compression = Compression::new(2);
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// An empty block that ends a deflate stream (RFC 1951, 3.2.3 and 3.2.6).
const LAST_BLOCK: &[u8] = &[3, 0];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) const FOREIGN: &str = "this is not a trace written by `mpiexec --trace`, nor a profile of `--profile`";

/// A file that can be read after each addition.
pub(crate) enum Output {
    Plain(File),
    Compressed(Box<GzEncoder<File>>, Crc),
}

impl Output {
    /// `name` is the one that the user will know `file` by.
    pub fn new(file: File, name: &Path) -> Self {
        if name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            Self::Plain(file)
        } else {
            Self::Compressed(Box::new(GzEncoder::new(file, LEVEL)), Crc::new())
        }
    }

    pub fn add(&mut self, text: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(file) => file.write_all(text),
            Self::Compressed(..) if text.is_empty() => Ok(()),
            Self::Compressed(encoder, sum) => {
                sum.update(text);
                encoder.write_all(text)?;
                encoder.flush()?;
                // Perfetto refuses a stream with no end, and this process may be killed. So there is always an end, which
                // the next addition overwrites. A pipe has no position, and gets only the real one.
                let Ok(position) = encoder.get_ref().stream_position() else { return Ok(()) };
                let end = [LAST_BLOCK, &sum.sum().to_le_bytes(), &sum.amount().to_le_bytes()].concat();
                encoder.get_ref().write_all_at(&end, position)
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::Compressed(encoder, _) => encoder.finish().map(drop),
        }
    }
}

/// A stream that has been cut gives as much as there is, as a plain file would.
struct UntilCut<R>(R);

impl<R: Read> Read for UntilCut<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
    }
}

/// A file that is read, however it is stored and whatever its name.
pub(crate) struct Input<'a> {
    pub path: &'a Path,
    file: File,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self, Error> {
        File::open(path).map(|file| Self { path, file }).map_err(|cause| Error::Read { path: path.into(), cause })
    }

    /// Its JSON, from the start. The parser reads byte by byte, which is quick only from a buffer that it owns.
    pub fn text(&self) -> Result<BufReader<Box<dyn Read + '_>>, Error> {
        let open = || {
            let mut stored = BufReader::new(&self.file);
            stored.rewind()?;
            let is_compressed = stored.fill_buf()?.starts_with(GZIP_MAGIC);
            let text: Box<dyn Read> =
                if is_compressed { Box::new(UntilCut(GzDecoder::new(stored))) } else { Box::new(stored) };
            let mut text = BufReader::new(text);
            if text.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
                text.consume(BYTE_ORDER_MARK.len());
            }
            Ok(text)
        };
        open().map_err(|cause| self.unreadable(cause))
    }

    /// A profile is an object, and a trace an array.
    pub fn is_profile(&self) -> Result<bool, Error> {
        let first = self.text()?.bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        match first.transpose().map_err(|cause| self.unreadable(cause))? {
            Some(b'{') => Ok(true),
            Some(b'[') => Ok(false),
            Some(_) => Err(self.refusal(FOREIGN)),
            None => Err(self.refusal("the file is empty")),
        }
    }

    pub fn unreadable(&self, cause: io::Error) -> Error {
        match cause.raw_os_error() {
            Some(_) => Error::Read { path: self.path.into(), cause },
            None => self.refusal(format!("the file is damaged: {cause}")),
        }
    }

    pub fn refusal(&self, fault: impl Into<String>) -> Error {
        Error::Format { path: self.path.into(), fault: fault.into() }
    }
}
