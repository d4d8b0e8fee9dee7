//! Compiles our kernels with NVRTC, each for one type of number and only when a program needs it.

#![allow(unsafe_code)]

use std::collections::HashSet;
use std::ffi::CString;

use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::{Ptx, sys};
use rayon::prelude::*;

use super::fused::{Shape, THREADS};
use super::permute::ELEMENTS_PER_THREAD;
use super::stream::MOST_LOOPS;
use super::{Gpu, GpuError};
use crate::exec::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Fused(Shape),
    Permute,
    Accumulate,
}

/// One kernel for one type of number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    source: Source,
    is_single: bool,
    parts: usize,
}

impl Module {
    pub fn new<T: Scalar>(source: Source) -> Self {
        Self { source, is_single: T::IS_SINGLE, parts: T::PARTS }
    }

    /// The kernel's name, its text, and the constants that only it has.
    fn kernel(&self) -> (&'static str, &'static str, Vec<(&'static str, usize)>) {
        match self.source {
            Source::Fused(Shape { rows, columns, terms, is_staged }) => {
                let shape = [("ROWS", rows), ("COLUMNS", columns), ("TERMS", terms), ("IS_STAGED", is_staged.into())];
                ("fused", include_str!("kernels/fused.cu"), shape.to_vec())
            }
            Source::Permute => ("permute", include_str!("kernels/permute.cu"), vec![("ELEMENTS", ELEMENTS_PER_THREAD)]),
            Source::Accumulate => ("accumulate", include_str!("kernels/accumulate.cu"), Vec::new()),
        }
    }

    /// Machine code, which unlike PTX also loads on a driver of an earlier minor version than NVRTC's.
    pub fn compile(&self, (major, minor): (i32, i32)) -> Result<Vec<u8>, GpuError> {
        let (_, text, mut constants) = self.kernel();
        constants.extend([("IS_SINGLE", self.is_single.into()), ("PARTS", self.parts)]);
        constants.extend([("THREADS", THREADS), ("MOST_LOOPS", MOST_LOOPS)]);
        let mut options: Vec<_> = constants.iter().map(|(name, value)| format!("-D{name}={value}")).collect();
        options.push(format!("--gpu-architecture=sm_{major}{minor}"));
        let text = CString::new([include_str!("kernels/step.cuh"), text].concat()).expect("a source has no null");
        let failed = |error: NvrtcError| GpuError::Compilation(format!("{:?}", error.0));
        let program = result::create_program(&text, None).map_err(failed)?;
        // SAFETY: the program lives until it is destroyed last, and the code's buffer has the length that NVRTC gave.
        unsafe {
            let code = result::compile_program(program, &options).and_then(|()| {
                let mut length = 0;
                sys::nvrtcGetCUBINSize(program, &raw mut length).result()?;
                let mut code = vec![0u8; length];
                sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result().map(|()| code)
            });
            let log = result::get_program_log(program).unwrap_or_default();
            result::destroy_program(program).map_err(failed)?;
            let log = String::from_utf8_lossy(bytemuck::cast_slice(&log));
            code.map_err(|error| match log.trim_matches(['\0', '\n']) {
                "" => failed(error),
                log => GpuError::Compilation(log.into()),
            })
        }
    }
}

/// Makes sure that the GPU has these kernels. Those that it lacks are compiled on Rayon's threads.
pub fn load(gpu: &Gpu, mut modules: HashSet<Module>) -> Result<(), GpuError> {
    modules.retain(|module| !gpu.loaded().functions.contains_key(module));
    Vec::from_iter(modules).into_par_iter().try_for_each(|module| {
        let code = Ptx::from_binary(module.compile(gpu.capability)?);
        let function = gpu.context.load_module(code)?.load_function(module.kernel().0)?;
        // Another thread may have been quicker, and its graphs need its function to stay.
        gpu.loaded().functions.entry(module).or_insert(function);
        Ok(())
    })
}
