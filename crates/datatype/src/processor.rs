//! What this x86-64 processor can do beyond the baseline.

cpufeatures::new!(avx2, "avx2");
cpufeatures::new!(avx512, "avx512f");

#[inline]
pub(crate) fn has_avx2() -> bool {
    avx2::get()
}

#[inline]
pub(crate) fn has_avx512() -> bool {
    avx512::get()
}
