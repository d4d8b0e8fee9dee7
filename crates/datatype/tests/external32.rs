//! external32 against values worked out from the standard's table and from IEEE 754.

use rankwire_datatype::{Datatype, Error, Primitive};

fn encode(primitive: Primitive, native: &[u8]) -> Result<Vec<u8>, Error> {
    let mut external = vec![0; primitive.external32_size()];
    Datatype::primitive(primitive).pack_external32_slice(native, 0, 1, &mut external).map(|_| external)
}

fn decode(primitive: Primitive, external: &[u8]) -> Vec<u8> {
    let datatype = Datatype::primitive(primitive);
    let mut native = vec![0; datatype.true_extent() as usize];
    datatype.unpack_external32_slice(&mut native, 0, 1, external).unwrap();
    native
}

fn check(primitive: Primitive, native: &[u8], external: &[u8]) {
    assert_eq!(encode(primitive, native).unwrap(), external, "{primitive:?}");
    assert_eq!(decode(primitive, external), native, "{primitive:?}");
}

#[test]
fn numbers_are_big_endian_and_of_the_standard_sizes() {
    check(Primitive::Char, b"a", b"a");
    check(Primitive::Short, &0x0102i16.to_ne_bytes(), &[1, 2]);
    check(Primitive::Long, &(-2i64).to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    check(Primitive::UnsignedLong, &0xffff_fffeu64.to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    check(Primitive::WChar, &0xfeffu32.to_ne_bytes(), &[0xfe, 0xff]);
    check(Primitive::Double, &1f64.to_ne_bytes(), &[0x3f, 0xf0, 0, 0, 0, 0, 0, 0]);
    check(Primitive::CFloatComplex, &[1f32, -2.].map(f32::to_ne_bytes).concat(), &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]);
    check(Primitive::LongInt, &[&1i64.to_ne_bytes()[..], &2i32.to_ne_bytes()].concat(), &[0, 0, 0, 1, 0, 0, 0, 2]);
}

#[test]
fn what_does_not_fit_is_an_error() {
    let refusal = encode(Primitive::Long, &(1i64 << 31).to_ne_bytes()).unwrap_err();
    assert_eq!(refusal.to_string(), "the MPI_LONG value 2147483648 does not fit the 4 bytes of external32");
    let short = Datatype::primitive(Primitive::Int).pack_external32_slice(&[0; 8], 0, 2, &mut [0; 7]);
    assert_eq!(short, Err(Error::BufferTooShort { needed: 8, length: 7 }));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_is_a_quad_rounded_to_nearest_on_the_way_back() {
    const ONE: (u128, u128) = (0x3fff_8000_0000_0000_0000, 0x3fff << 112);
    let minus_three = (0xc000_c000_0000_0000_0000, 0xc0008 << 108);
    let infinity = (0x7fff_8000_0000_0000_0000, 0x7fff << 112);
    for (x87, quad) in [(0, 0), ONE, minus_three, infinity, (1, 1 << 49)] {
        check(Primitive::LongDouble, &x87.to_ne_bytes(), &quad.to_be_bytes());
    }
    let half_step = 1 << 48;
    for (x87, quad) in [
        (ONE.0, ONE.1 + half_step),
        (ONE.0 + 1, ONE.1 + half_step + 1),
        (ONE.0 + 2, ONE.1 + 3 * half_step),
        (ONE.0, ONE.1 - 1),
        (infinity.0, infinity.1 - 1),
        (0x7fff_c000_0000_0000_0000, infinity.1 + 1),
    ] {
        assert_eq!(decode(Primitive::LongDouble, &quad.to_be_bytes()), x87.to_ne_bytes(), "{quad:x}");
    }
}
