//! What the Python package `tnslice` loads with `ctypes`: a request and its reply are JSON, and arrays are addresses.
//!
//! So one build serves every version of Python. It has no MPI, which leaves the process with the one that it has.

#![allow(unsafe_code)]

mod request;

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tnslice::exec::{Complex32, Complex64, ExecError, Scalar};
use tnslice::network::Leg;

use request::{Dtype, Request};

/// Plans, or contracts if the request has a plan. It stops early once `cancelled` is set. The reply has an `error`, or
/// the fields of [`Request::plan`] or [`Request::contract`], and must be given to [`tnslice_free`].
///
/// # Safety
///
/// `request` is a C string. If it has a plan, `arrays` has the address of each input and then of the output: aligned,
/// row-major, of the request's type and shapes, and not changed by others meanwhile. The output overlaps no input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tnslice_call(
    request: *const c_char,
    arrays: *const *mut c_void,
    cancelled: &AtomicBool,
) -> *mut c_char {
    // SAFETY: all of it rests on the caller's promise.
    let serve = || unsafe {
        let request: Request = serde_json::from_slice(CStr::from_ptr(request).to_bytes())?;
        match request.dtype {
            Dtype::Float32 => serve::<f32>(&request, arrays, cancelled),
            Dtype::Float64 => serve::<f64>(&request, arrays, cancelled),
            Dtype::Complex64 => serve::<Complex32>(&request, arrays, cancelled),
            Dtype::Complex128 => serve::<Complex64>(&request, arrays, cancelled),
        }
    };
    let outcome = catch_unwind(AssertUnwindSafe(serve)).unwrap_or_else(|_| Err(anyhow!("tnslice has panicked")));
    let reply = outcome.unwrap_or_else(|error| json!({"error": format!("{error:#}"), "kind": kind(&error)}));
    CString::new(reply.to_string()).expect("JSON escapes NUL").into_raw()
}

/// Frees a reply.
///
/// # Safety
///
/// It is from [`tnslice_call`], and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tnslice_free(reply: *mut c_char) {
    // SAFETY: `tnslice_call` made it with `into_raw`.
    drop(unsafe { CString::from_raw(reply) });
}

/// # Safety
///
/// `arrays` is as [`tnslice_call`] asks, and `T` is the request's type.
unsafe fn serve<T: Scalar>(request: &Request, arrays: *const *mut c_void, cancelled: &AtomicBool) -> Result<Value> {
    let (network, threads) = (request.network()?, request.threads()?);
    let Some(plan) = &request.plan else { return threads.install(|| request.plan::<T>(&network, cancelled)) };
    let length = |legs: &[Leg]| network.elements(legs).map(|length| length as usize).context("an array is too large");
    let mut inputs = Vec::new();
    for (number, legs) in network.inputs().iter().enumerate() {
        // SAFETY: the caller has this input at this address.
        inputs.push(unsafe { slice::from_raw_parts(arrays.add(number).read().cast::<T>(), length(legs)?) });
    }
    // SAFETY: the caller has the output at the last address, and lends it to us alone.
    let output =
        unsafe { slice::from_raw_parts_mut(arrays.add(inputs.len()).read().cast(), length(network.output())?) };
    threads.install(|| request.contract(&network, plan, &inputs, output, cancelled))
}

/// Which of Python's exceptions suits an error.
fn kind(error: &anyhow::Error) -> &'static str {
    match error.downcast_ref() {
        Some(ExecError::OutOfMemory(_) | ExecError::Unaddressable) => "memory",
        Some(ExecError::NotFinite { .. }) => "value",
        _ if error.is::<tnslice::search::SearchError>() => "value",
        _ => "runtime",
    }
}
