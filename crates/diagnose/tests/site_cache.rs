//! The cache of sites, against unwinding.
#![cfg(feature = "std")]

use std::hint::black_box;

use rankwire_diagnose::{Site, SiteCache, Stack};

#[derive(Default)]
struct Trial {
    cache: SiteCache<&'static Site>,
    misses: usize,
}

impl Trial {
    #[inline(never)]
    fn compare(&mut self) {
        let (cached, unwound) = (self.cache.here(|site| (self.misses += 1, site).1), Stack::here().site());
        assert_eq!((cached.place, cached.path), (unwound.place, unwound.path));
        assert!(cached.place.contains("site_cache.rs:"), "{cached}");
    }

    /// Each bit of `way` chooses one of two lines, which share a stack pointer.
    #[inline(never)]
    fn descend(&mut self, way: u32) {
        match way {
            0 | 1 => self.compare(),
            _ if way.is_multiple_of(2) => self.descend(way / 2),
            _ => self.descend(black_box(way) / 2),
        }
        black_box(way);
    }
}

#[test]
fn a_site_is_unwound_once_and_never_taken_for_another() {
    let (mut trial, mut random, mut misses) = (Trial::default(), fastrand::Rng::with_seed(1), Vec::new());
    let mut ways = Vec::from_iter(1..64);
    for _ in 0..3 {
        random.shuffle(&mut ways);
        ways.iter().for_each(|&way| trial.descend(way));
        misses.push(std::mem::take(&mut trial.misses));
    }
    assert!(misses[0] > 8 && misses[1..] == [0, 0], "{misses:?}");
}
