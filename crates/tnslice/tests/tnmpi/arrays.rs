//! `.npy`, `.npz` and safetensors as `--data` and `--out`.

use std::io::{Cursor, Read, Write};

use fastrand::Rng;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tnslice::exec::Complex32;
use zip::{ZipArchive, ZipWriter};

use crate::folder::{Folder, clique};
use crate::naive::Case;

fn npy(code: &str, order: &str, shape: &[usize], numbers: &[u8]) -> Vec<u8> {
    let shape = String::from_iter(shape.iter().map(|size| format!("{size},")));
    let header = format!("{{'descr': '{code}', 'fortran_order': {order}, 'shape': ({shape})}}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), numbers].concat()
}

/// Compressed.
fn npz(arrays: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, npy) in arrays {
        zip.start_file(name + ".npy", zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&npy).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn every_format_gives_the_naive_sum_in_its_own_type() {
    // Twelve tensors, so that the order of their names as text is wrong.
    let inputs = [vec![0, 1, 2], vec![2, 3], vec![], vec![3, 1]].into_iter().chain((0..8).map(|n| vec![n % 4]));
    let case = Case { inputs: inputs.collect(), output: vec![0], sizes: vec![2, 3, 4, 2] };
    let data = case.data::<Complex32>(&mut Rng::with_seed(2));
    let (folder, mut rest) = (Folder::new(&case, &data), &data[..]);
    let shape = |legs: &[usize]| Vec::from_iter(legs.iter().map(|&leg| case.sizes[leg]));
    let tensors: Vec<_> =
        case.inputs.iter().map(|legs| (shape(legs), rest.split_off(..case.elements(legs)).unwrap())).collect();

    let plain = |number: usize| npy("<c8", "False", &tensors[number].0, bytemuck::cast_slice(tensors[number].1));
    let big_endian_by_columns = |number: usize| {
        let (shape, elements) = &tensors[number];
        let place = |index: usize| {
            shape.iter().fold((0, index), |(place, rest), size| (place * size + rest % size, rest / size)).0
        };
        let parts = (0..elements.len()).flat_map(|index| [elements[place(index)].re, elements[place(index)].im]);
        npy(">c8", "True", shape, &Vec::from_iter(parts.flat_map(f32::to_be_bytes)))
    };
    let view = |number: usize| {
        TensorView::new(Dtype::C64, tensors[number].0.clone(), bytemuck::cast_slice(tensors[number].1)).unwrap()
    };
    for file in [
        npy("<c8", "False", &[data.len()], bytemuck::cast_slice(&data)),
        npz((0..12).rev().map(|number| (format!("arr_{number}"), plain(number)))),
        npz(('a'..='z').rev().zip(0..12).map(|(name, number)| (name.into(), big_endian_by_columns(number)))),
        safetensors::serialize((0..12).map(|number| (format!("site.{number}.weight"), view(number))), None).unwrap(),
    ] {
        folder.write("arrays", file);
        assert_eq!(folder.report(2, "--exec --data arrays --out out")["dtype"], "c64");
        let (found, expected) = (folder.numbers::<Complex32>("out"), case.sum(&data));
        assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).norm_sqr() < 1e-10 * b.norm_sqr()), "{found:?}");
    }
}

pub fn a_wrong_type_shape_or_order_is_refused() {
    let case = Case { inputs: vec![vec![0, 1], vec![0, 1]], output: vec![], sizes: vec![2, 3] };
    let folder = Folder::new::<f64>(&case, &[]);
    let ones = |count: usize| 1f64.to_le_bytes().repeat(count);
    let (good, stack) = (npy("<f8", "False", &[2, 3], &ones(6)), npy("<f8", "False", &[2, 2, 3], &ones(12)));
    let with = |name: &str, second: Vec<u8>| npz([("arr_0".into(), good.clone()), (name.into(), second)]);
    let numbers = ones(6);
    let named = ["b", "a"].map(|name| (name, TensorView::new(Dtype::F64, vec![2, 3], &numbers).unwrap()));
    for (file, reason) in [
        (
            with("arr_1", npy("<f8", "False", &[3, 2], &ones(6))),
            "'arr_1' has the shape [3, 2], but tensor 1 has [2, 3]",
        ),
        (with("arr_1", npy("<c8", "False", &[2, 3], &ones(6))), "'arr_1' is c64, but array 'arr_0' is f64"),
        (with("arr_1", npy("<i8", "False", &[2, 3], &ones(6))), "'arr_1' is '<i8'"),
        (with("arr_1", npy("<f8", "False", &[2, 3], &ones(5))), "cut short"),
        (with("other", good.clone()), "order of its arrays is unknown"),
        (safetensors::serialize(named, None).unwrap(), "order of its arrays is unknown"),
        (npz((0..3).map(|number| (number.to_string(), good.clone()))), "3 arrays, but the network has 2"),
        (good.clone(), "neither a stack"),
        ([&stack[..], &good].concat(), "followed by more data"),
    ] {
        folder.write("arrays", file);
        folder.refuses(2, "--exec --data arrays", reason);
    }
    folder.write("stack", stack);
    folder.refuses(2, "--exec --data stack --dtype c64", "its array is f64, but --dtype is c64");
    assert_eq!(folder.report(1, "--exec --data stack")["result"][0], 6.0);
}

pub fn a_result_is_saved_in_the_format_of_its_name() {
    let folder = Folder::new::<f64>(&Case { output: vec![0, 1], ..clique(3, 2) }, &[]);
    for name in ["raw", "out.npy", "out.npz", "out.safetensors"] {
        folder.report(1, &format!("--exec --dtype c64 --out {name}"));
    }
    let (mut zip, mut entry) = (ZipArchive::new(Cursor::new(folder.read("out.npz"))).unwrap(), Vec::new());
    zip.by_name("result.npy").unwrap().read_to_end(&mut entry).unwrap();
    assert_eq!(entry, folder.read("out.npy"));
    let (file, raw) = (folder.read("out.safetensors"), folder.read("raw"));
    let saved = SafeTensors::deserialize(&file).unwrap().tensor("result").unwrap();
    assert_eq!(saved, TensorView::new(Dtype::C64, vec![2, 2], &raw).unwrap());
    folder.refuses(2, "--exec --dtype c128 --out out.safetensors", "no type for c128");
}
