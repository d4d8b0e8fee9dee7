//! Data representations, and views as the program gives them.

use crate::abi::*;
use crate::argument::unsigned;
use crate::calls::datatype::retained::RetainedType;
use crate::calls::datatype::sections::refuse_section;
use crate::calls::datatype::{committed, predefined};
use crate::failure::{Failure, Result, fail};
use crate::handles::lock;
use rankwire_datatype::Primitive;
use rankwire_engine::{Error, ErrorClass};
use rankwire_io::{Converter, Direction, Representation, View};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// A pointer of the program's, which is only handed back to it.
#[derive(Clone, Copy)]
struct Opaque(*mut c_void);

// SAFETY: it is never read here, and the program may use a file in any thread.
unsafe impl Send for Opaque {}
// SAFETY: as above.
unsafe impl Sync for Opaque {}

impl Opaque {
    /// Unlike the field, this makes a closure capture the whole.
    fn get(self) -> *mut c_void {
        self.0
    }
}

#[derive(Clone, Copy)]
enum Conversion {
    Int(DatarepConversionFunction),
    Large(DatarepConversionFunctionC),
}

/// A representation of the program's own.
#[derive(Clone, Copy)]
struct Registered {
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: DatarepExtentFunction,
    state: Opaque,
}

static REGISTERED: Mutex<BTreeMap<Vec<u8>, Registered>> = Mutex::new(BTreeMap::new());

fn failed(function: &str, code: c_int) -> Error {
    Error::new(ErrorClass::Conversion, format_args!("the data representation's {function} function returned {code}"))
}

impl Registered {
    fn size_of(self, primitive: Primitive) -> rankwire_engine::Result<usize> {
        let (handle, mut extent) = (predefined::find(|each| each == primitive).unwrap_or(DATATYPE_NULL), 0);
        // SAFETY: the program gave this function for just this call.
        match unsafe { (self.extent)(handle, &mut extent, self.state.get()) } {
            SUCCESS => usize::try_from(extent).map_err(|_| {
                Error::new(ErrorClass::ValueTooLarge, format_args!("{} has no extent in the file", primitive.name()))
            }),
            code => Err(failed("extent", code)),
        }
    }
}

impl Conversion {
    /// # Safety
    /// `memory` and `file` hold `count` basic elements, each in its form.
    unsafe fn run(
        self,
        (memory, datatype): (Opaque, DatatypeHandle),
        count: usize,
        file: &mut [u8],
        state: Opaque,
    ) -> rankwire_engine::Result<()> {
        let (memory, file, state) = (memory.get(), file.as_mut_ptr().cast(), state.get());
        let code = match (self, c_int::try_from(count)) {
            // SAFETY: the caller's promise, and the program gave the function for just this call.
            (Self::Large(convert), _) => unsafe { convert(memory, datatype, count as i64, file, 0, state) },
            // SAFETY: as above.
            (Self::Int(convert), Ok(count)) => unsafe { convert(memory, datatype, count, file, 0, state) },
            (Self::Int(_), Err(_)) => {
                let cause = format_args!("converting {count} elements at once needs MPI_Register_datarep_c");
                return Err(Error::new(ErrorClass::Conversion, cause));
            }
        };
        if code == SUCCESS { Ok(()) } else { Err(failed("conversion", code)) }
    }
}

/// A view as the program gave it.
pub(super) struct GivenView {
    pub etype: RetainedType,
    pub filetype: RetainedType,
    pub name: Vec<u8>,
    registered: Option<Registered>,
}

impl GivenView {
    /// That of a file just opened.
    pub(super) fn bytes() -> Result<Self> {
        Ok(Self {
            etype: RetainedType::new(BYTE)?,
            filetype: RetainedType::new(BYTE)?,
            name: "native".into(),
            registered: None,
        })
    }

    /// The program's conversion function, if it has one for `direction`, bound to the memory of one transfer.
    ///
    /// # Safety
    /// The converter is only used for that transfer, while its memory is valid.
    pub(super) unsafe fn converter(
        &self,
        direction: Direction,
        memory: *const c_void,
        datatype: DatatypeHandle,
    ) -> Result<Option<Converter>> {
        let Some(Registered { read, write, state, .. }) = self.registered else { return Ok(None) };
        let Some(conversion) = (if direction == Direction::Read { read } else { write }) else { return Ok(None) };
        refuse_section(memory, "a conversion function")?;
        let (memory, datatype) = (Opaque(memory.cast_mut()), RetainedType::new(datatype)?);
        Ok(Some(Box::new(move |count, file| {
            let mut outcome = Ok(());
            // SAFETY: the caller's promise, and a converter is given room for its count.
            datatype.lend(|handle| outcome = unsafe { conversion.run((memory, handle), count, file, state) });
            outcome
        })))
    }
}

fn built_in(name: &[u8]) -> Option<Representation> {
    match name {
        b"native" | b"NATIVE" | b"internal" | b"INTERNAL" => Some(Representation::Native),
        b"external32" | b"EXTERNAL32" => Some(Representation::External32),
        _ => None,
    }
}

pub(super) fn describe(
    displacement: i64,
    types: [DatatypeHandle; 2],
    name: Option<&CStr>,
) -> Result<(View, GivenView)> {
    let name = name.ok_or_else(|| Failure::null_pointer("datarep"))?;
    let registered = lock(&REGISTERED).get(name.to_bytes()).copied();
    let custom = registered.map(|own| Representation::Custom(Arc::new(move |primitive| own.size_of(primitive))));
    let Some(representation) = built_in(name.to_bytes()).or(custom) else {
        fail!(ERR_UNSUPPORTED_DATAREP, "{name:?} is not native, internal, external32 or a registered representation")
    };
    // SAFETY: the reference is dropped at once.
    let [etype, filetype] = types.map(|handle| unsafe { committed(handle) }.and_then(|_| RetainedType::new(handle)));
    let given = GivenView { etype: etype?, filetype: filetype?, name: name.to_bytes().into(), registered };
    let displacement = (displacement != DISPLACEMENT_CURRENT).then(|| unsigned(displacement, "disp")).transpose()?;
    let (etype, filetype) = (given.etype.datatype().clone(), given.filetype.datatype().clone());
    Ok((View { displacement, etype, filetype, representation }, given))
}

fn register(
    name: &CStr,
    [read, write]: [Option<Conversion>; 2],
    extent: Option<DatarepExtentFunction>,
    state: *mut c_void,
) -> Result {
    if !(1..MAX_DATAREP_STRING as usize).contains(&name.count_bytes()) {
        fail!(ERR_ARG, "a name of {} characters is empty or exceeds MPI_MAX_DATAREP_STRING", name.count_bytes());
    }
    let extent = extent.ok_or_else(|| Failure::null_pointer("dtype_file_extent_fn"))?;
    let mut all = lock(&REGISTERED);
    if built_in(name.to_bytes()).is_some() || all.contains_key(name.to_bytes()) {
        return Err(Failure::new(ERR_DUP_DATAREP, format_args!("there is a data representation {name:?} already")));
    }
    all.insert(name.to_bytes().into(), Registered { read, write, extent, state: Opaque(state) });
    Ok(())
}

pub(crate) fn register_datarep(
    name: &CStr,
    read: Option<DatarepConversionFunction>,
    write: Option<DatarepConversionFunction>,
    extent: Option<DatarepExtentFunction>,
    state: *mut c_void,
) -> Result {
    register(name, [read, write].map(|function| function.map(Conversion::Int)), extent, state)
}

pub(crate) fn register_datarep_c(
    name: &CStr,
    read: Option<DatarepConversionFunctionC>,
    write: Option<DatarepConversionFunctionC>,
    extent: Option<DatarepExtentFunction>,
    state: *mut c_void,
) -> Result {
    register(name, [read, write].map(|function| function.map(Conversion::Large)), extent, state)
}
