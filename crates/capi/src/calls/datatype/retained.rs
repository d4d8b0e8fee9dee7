//! A datatype handle for a user's callback that may run after the program has freed the type.

use super::registry::{Origin, lookup, register, type_free};
use crate::abi::*;
use crate::failure::Result;
use rankwire_datatype::Datatype;

pub(crate) struct RetainedType {
    handle: DatatypeHandle,
    datatype: Datatype,
    origin: Origin,
}

impl RetainedType {
    pub(crate) fn new(handle: DatatypeHandle) -> Result<Self> {
        lookup(handle).map(|(datatype, origin)| Self { handle, datatype, origin })
    }

    pub(crate) fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// A handle for the program to keep: the same if the type is predefined, or else a new one that it must free.
    pub(crate) fn give(&self) -> DatatypeHandle {
        match self.origin {
            Origin::Constructed { .. } => register(self.datatype.clone(), self.origin.clone(), true),
            _ => self.handle,
        }
    }

    /// Gives `borrower` the program's own handle, which it may compare, or once that is freed a new one for the type.
    pub(crate) fn lend(&self, borrower: impl FnOnce(DatatypeHandle)) {
        // A freed handle may since name another type. Clones of one type share their contents.
        let is_same = |(named, _): (Datatype, Origin)| std::ptr::eq(named.contents(), self.datatype.contents());
        if self.handle.0 < PREDEFINED_HANDLES || lookup(self.handle).is_ok_and(is_same) {
            return borrower(self.handle);
        }
        let stand_in = register(self.datatype.clone(), self.origin.clone(), true);
        borrower(stand_in);
        // This fails only if the borrower freed it first.
        let _ = type_free(&Cell::new(stand_in));
    }
}
