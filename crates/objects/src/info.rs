//! Info objects: ordered lists of keys and values.

use crate::failure::{Result, refuse};

/// The contents of an info object. Keys and values are bytes, as C promises no encoding.
#[derive(Clone, Debug, Default)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.0.iter().find(|(name, _)| name == key.as_ref()).map(|(_, value)| &value[..])
    }

    /// The value of `key`, if it is UTF-8.
    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.get(key)?).ok()
    }

    /// Gives `key` a value. A new key comes last.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        match self.0.iter_mut().find(|(name, _)| name == key.as_ref()) {
            Some((_, old)) => *old = value.as_ref().into(),
            None => self.0.push((key.as_ref().into(), value.as_ref().into())),
        }
    }

    /// Removes `key`, which must be there.
    pub fn delete(&mut self, key: &[u8]) -> Result {
        let Some(position) = self.keys().position(|name| name == key) else {
            refuse!(InfoNoKey, "the info object has no key \"{}\"", key.escape_ascii())
        };
        self.0.remove(position);
        Ok(())
    }

    /// The keys, in order.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.iter().map(|(name, _)| &name[..])
    }

    /// Adds the hint that says which kinds of memory a buffer may be in.
    #[must_use]
    pub fn with_memory_kinds(mut self) -> Self {
        let gpus =
            if rankwire_engine::device::is_supported() { ",cuda,cuda:device,cuda:managed,cuda:host" } else { "" };
        self.set("mpi_memory_alloc_kinds", format!("mpi,system{gpus}"));
        self
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut info = Self::default();
        pairs.into_iter().for_each(|(key, value)| info.set(key, value));
        info
    }
}
