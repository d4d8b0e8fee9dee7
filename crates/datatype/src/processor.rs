//! What this x86-64 processor can do beyond the baseline.

cpufeatures::new!(avx2, "avx2");

#[inline]
pub(crate) fn has_avx2() -> bool {
    avx2::get()
}
