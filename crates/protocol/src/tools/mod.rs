//! What checking, tracing and deadlock reports need of an endpoint.

pub(crate) mod annotation;
pub(crate) mod inspection;
