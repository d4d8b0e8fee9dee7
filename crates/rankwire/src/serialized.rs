//! Any value that `serde` knows, as a message in the format of `postcard`.
//!
//! A value travels as a `Result`. So a rank that cannot give its value to a collective gives the reason, and no rank is
//! left waiting.

use std::any::type_name;
use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::refuse;
use crate::{Comm, Error, Request, Result, Source, Split, Status, TagFilter};

/// Most values then need one allocation.
const FIRST_CAPACITY: usize = 256;

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    match postcard::to_extend(&Ok::<_, ()>(value), Vec::with_capacity(FIRST_CAPACITY)) {
        Ok(bytes) => Ok(bytes),
        Err(cause) => refuse!(Type, "a {} cannot be serialized: {cause}", type_name::<T>()),
    }
}

fn encode_failure(cause: impl Display) -> Vec<u8> {
    postcard::to_allocvec(&Err::<(), _>(cause.to_string())).expect("text can be serialized")
}

fn encode_or_explain<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    encode(value).unwrap_or_else(encode_failure)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], sender: usize) -> Result<T> {
    let cause = match postcard::take_from_bytes::<Result<T, String>>(bytes) {
        Ok((Ok(value), [])) => return Ok(value),
        Ok((Err(cause), [])) => refuse!(Type, "rank {sender} could not give its value: {cause}"),
        Ok((_, rest)) => format!("{} of them are left over", rest.len()),
        Err(postcard::Error::WontImplement) => {
            "the type needs a format that describes itself, as an untagged enum does".into()
        }
        Err(cause) => cause.to_string(),
    };
    refuse!(Type, "the {} bytes from rank {sender} are not a serialized {}: {cause}", bytes.len(), type_name::<T>())
}

fn decode_message<T: DeserializeOwned>(bytes: &[u8], status: Status) -> Result<T> {
    match status.source() {
        Some(sender) => decode(bytes, sender),
        None if status.is_cancelled() => refuse!(Request, "the receive was cancelled, and so has no value"),
        None => refuse!(Type, "the null rank sends nothing, so not a {}", type_name::<T>()),
    }
}

fn decode_all<T: DeserializeOwned>(all: &Split<Vec<u8>>) -> impl Iterator<Item = Result<T>> {
    all.blocks().enumerate().map(|(sender, bytes)| decode(bytes, sender))
}

/// `None` if there are no blocks.
fn fold<T: DeserializeOwned>(all: &Split<Vec<u8>>, mut combine: impl FnMut(T, T) -> T) -> Result<Option<T>> {
    decode_all(all).reduce(|left, right| Ok(combine(left?, right?))).transpose()
}

fn fold_some<T: DeserializeOwned>(all: &Split<Vec<u8>>, combine: impl FnMut(T, T) -> T) -> Result<T> {
    fold(all, combine)?.ok_or_else(|| Error::other("a communicator has no ranks"))
}

/// These take any value that `serde` knows. What one of them sends, only another of them receives, and all ranks of a
/// collective use its blocking form or all its `start_` form. The collectives need an intracommunicator.
impl<'m> Comm<'m> {
    /// Sends `value`.
    pub fn send_serialized<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<()> {
        self.send(&encode(value)?, to, tag)
    }

    /// The nonblocking form of [`send_serialized`](Self::send_serialized). `value` is free again at once.
    pub fn start_send_serialized<T: Serialize + ?Sized>(
        &self,
        value: &T,
        to: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Request<'m, ()>> {
        self.start_send_of(encode(value)?, to.into(), tag)
    }

    /// Receives a value.
    pub fn receive_serialized<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<(T, Status)> {
        let (bytes, status) = self.receive_vec(from, tag)?;
        Ok((decode_message(&bytes, status)?, status))
    }

    /// The nonblocking form of [`receive_serialized`](Self::receive_serialized). It matches as
    /// [`start_receive_vec`](Self::start_receive_vec) does.
    pub fn start_receive_serialized<T: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<TagFilter>,
    ) -> Result<Request<'m, T>> {
        self.start_receive_and(from.into(), tag.into(), |bytes, status| decode_message(&bytes, status))
    }

    pub(crate) fn check_intra(&self) -> Result<()> {
        if self.remote_size().is_some() {
            refuse!(Comm, "a collective of serialized values needs an intracommunicator");
        }
        Ok(())
    }

    fn to_broadcast<T: Serialize>(&self, value: Option<T>, root: usize) -> Result<Vec<u8>> {
        self.check_intra()?;
        Ok(match value {
            _ if self.rank() != root => Vec::new(),
            Some(value) => encode_or_explain(&value),
            None => encode_failure("the root of a broadcast has passed `None`"),
        })
    }

    /// The root's `value`. The other ranks' is ignored, and may be `None`.
    pub fn broadcast_serialized<T: Serialize + DeserializeOwned>(&self, value: Option<T>, root: usize) -> Result<T> {
        let mut bytes = self.to_broadcast(value, root)?;
        self.broadcast_vec(&mut bytes, root)?;
        decode(&bytes, root)
    }

    /// The nonblocking form of [`broadcast_serialized`](Self::broadcast_serialized).
    pub fn start_broadcast_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<Request<'m, T>> {
        self.start_broadcast_and(self.to_broadcast(value, root)?, root.into(), move |bytes| decode(&bytes, root))
    }

    fn to_gather<T: Serialize>(&self, value: &T) -> Result<Vec<u8>> {
        self.check_intra().map(|()| encode_or_explain(value))
    }

    /// At the root, every rank's `value` in rank order.
    pub fn gather_serialized<T: Serialize + DeserializeOwned>(&self, value: &T, root: usize) -> Result<Option<Vec<T>>> {
        self.gather_varying(&self.to_gather(value)?, root)?.map(|all| decode_all(&all).collect()).transpose()
    }

    /// The nonblocking form of [`gather_serialized`](Self::gather_serialized).
    pub fn start_gather_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: usize,
    ) -> Result<Request<'m, Option<Vec<T>>>> {
        let is_root = self.rank() == root;
        let finish = move |all| is_root.then(|| decode_all(&all).collect()).transpose();
        self.start_gather_and(self.to_gather(value)?, Some(root), finish)
    }

    /// Every rank's `value`, in rank order.
    pub fn all_gather_serialized<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        decode_all(&self.all_gather_varying(&self.to_gather(value)?)?).collect()
    }

    /// The nonblocking form of [`all_gather_serialized`](Self::all_gather_serialized).
    pub fn start_all_gather_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
    ) -> Result<Request<'m, Vec<T>>> {
        self.start_gather_and(self.to_gather(value)?, None, |all| decode_all(&all).collect())
    }

    fn to_scatter<T: Serialize>(&self, values: &[T], root: usize) -> Result<Vec<Vec<u8>>> {
        self.check_intra()?;
        Ok(match (values.len(), self.size()) {
            _ if self.rank() != root => Vec::new(),
            (count, size) if count == size => values.iter().map(encode_or_explain).collect(),
            (count, size) => vec![encode_failure(format_args!("it has {count} values for {size} ranks")); size],
        })
    }

    /// This rank's one of the root's `values`. The other ranks' are ignored.
    pub fn scatter_serialized<T: Serialize + DeserializeOwned>(&self, values: &[T], root: usize) -> Result<T> {
        decode(&self.scatter_varying(self.to_scatter(values, root)?, root)?, root)
    }

    /// The nonblocking form of [`scatter_serialized`](Self::scatter_serialized).
    pub fn start_scatter_serialized<T: Serialize + DeserializeOwned>(
        &self,
        values: &[T],
        root: usize,
    ) -> Result<Request<'m, T>> {
        self.start_scatter_and(self.to_scatter(values, root)?, root, move |bytes| decode(&bytes, root))
    }

    /// At the root, every rank's `value` combined in rank order. The root gathers them all first.
    pub fn reduce_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        combine: impl FnMut(T, T) -> T,
        root: usize,
    ) -> Result<Option<T>> {
        self.gather_varying(&self.to_gather(value)?, root)?.map_or(Ok(None), |all| fold(&all, combine))
    }

    /// The nonblocking form of [`reduce_serialized`](Self::reduce_serialized). `combine` runs in the wait.
    pub fn start_reduce_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        combine: impl FnMut(T, T) -> T + Send + 'static,
        root: usize,
    ) -> Result<Request<'m, Option<T>>> {
        self.start_gather_and(self.to_gather(value)?, Some(root), |all| fold(&all, combine))
    }

    /// Every rank's `value` combined in rank order. Each rank gathers them all first.
    pub fn all_reduce_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        combine: impl FnMut(T, T) -> T,
    ) -> Result<T> {
        fold_some(&self.all_gather_varying(&self.to_gather(value)?)?, combine)
    }

    /// The nonblocking form of [`all_reduce_serialized`](Self::all_reduce_serialized). `combine` runs in the wait.
    pub fn start_all_reduce_serialized<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        combine: impl FnMut(T, T) -> T + Send + 'static,
    ) -> Result<Request<'m, T>> {
        self.start_gather_and(self.to_gather(value)?, None, |all| fold_some(&all, combine))
    }
}
