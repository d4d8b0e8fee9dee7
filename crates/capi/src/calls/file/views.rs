//! The view of a file.

use super::opening::{find, together};
use super::representations::describe;
use crate::abi::*;
use crate::argument::write_string;
use crate::calls::datatype::registry;
use crate::calls::object::info;
use crate::failure::Result;
use crate::handles::lock;
use rankwire_engine::Error;
use std::sync::Arc;

pub(crate) fn file_set_view(
    file: FileHandle,
    displacement: i64,
    etype: DatatypeHandle,
    filetype: DatatypeHandle,
    representation: Option<&CStr>,
    info: InfoHandle,
) -> Result {
    let record = find(file)?;
    let described =
        info::read(info).and_then(|info| Ok((describe(displacement, [etype, filetype], representation)?, info)));
    together(described, |described| {
        record.file.set_view(described.as_ref().map(|((view, _), _)| view.clone()).map_err(Error::clone))?;
        let ((_, given), info) = described?;
        *lock(&record.view) = Arc::new(given);
        record.file.update_hints(|key| info.text(key));
        Ok(())
    })
}

pub(crate) fn file_get_view(
    file: FileHandle,
    displacement: &Cell<i64>,
    etype: &Cell<DatatypeHandle>,
    filetype: &Cell<DatatypeHandle>,
    representation: &[Cell<c_char>],
) -> Result {
    let record = find(file)?;
    let given = Arc::clone(&lock(&record.view));
    displacement.set(record.file.displacement().cast_signed());
    etype.set(given.etype.give());
    filetype.set(given.filetype.give());
    write_string(representation, &given.name);
    Ok(())
}

pub(crate) fn file_get_type_extent<C: Width>(file: FileHandle, datatype: DatatypeHandle, extent: &Cell<C>) -> Result {
    extent.set(C::or_undefined(find(file)?.file.extent_of(&registry::any(datatype)?)?));
    Ok(())
}
