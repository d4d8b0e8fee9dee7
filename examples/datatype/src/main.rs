//! Packs the diagonal of a matrix.

use rankwire_datatype::{Datatype, Error, Primitive};

fn main() -> Result<(), Error> {
    let diagonal = Datatype::vector(3, 1, 4, &Datatype::primitive(Primitive::Char))?;
    let mut packed = [0; 3];
    diagonal.pack_slice(b"M...P...I", 0, 0, &mut packed)?;
    assert_eq!(&packed, b"MPI");
    println!("{}", packed.escape_ascii());
    Ok(())
}
