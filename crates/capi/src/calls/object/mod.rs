//! What objects of several kinds have. Most functions here serve every kind, by the type of their handle.

pub(crate) mod attributes;
pub(crate) mod error_codes;
pub(crate) mod error_handlers;
pub(crate) mod info;
pub(crate) mod integer_handles;
pub(crate) mod predefined_attributes;
pub(crate) mod properties;
