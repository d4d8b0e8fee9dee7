//! A list that is nearly always empty, and then costs one word and one test.

use std::mem::ManuallyDrop;
use std::ops::Deref;

/// A `Vec`'s drop is too long to be inlined, so the compiler could not see that an empty one has nothing to do.
#[expect(clippy::box_collection, reason = "the box makes it one word")]
pub(crate) struct RareList<T>(ManuallyDrop<Option<Box<Vec<T>>>>);

impl<T> RareList<T> {
    /// Whether nothing has ever been added.
    #[inline(always)]
    pub fn is_unused(&self) -> bool {
        self.0.is_none()
    }

    pub fn to_mut(&mut self) -> &mut Vec<T> {
        self.0.get_or_insert_default()
    }
}

impl<T> Default for RareList<T> {
    #[inline(always)]
    fn default() -> Self {
        Self(ManuallyDrop::new(None))
    }
}

impl<T> Deref for RareList<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl<T> Drop for RareList<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn release<Items>(_: Items) {}

        if let Some(items) = self.0.take() {
            release(items);
        }
    }
}
