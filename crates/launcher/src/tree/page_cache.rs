//! The addresses that a host has passed down, so that it asks its parent for each page only once.

use rankwire_bootstrap::PageId;
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct PageCache {
    /// Each as the frame that a rank is sent.
    frames: BTreeMap<PageId, ByteBuf>,
    /// The ranks that wait for each page that has been asked for.
    askers: BTreeMap<PageId, Vec<u32>>,
}

impl PageCache {
    pub fn get(&self, page: PageId) -> Option<&ByteBuf> {
        self.frames.get(&page)
    }

    /// Lets `rank` wait for a page, and says whether it is the first to.
    pub fn add_asker(&mut self, page: PageId, rank: u32) -> bool {
        let askers = self.askers.entry(page).or_default();
        askers.push(rank);
        askers.len() == 1
    }

    /// Keeps a page, and gives the ranks that have waited for it.
    pub fn insert(&mut self, page: PageId, frame: ByteBuf) -> Vec<u32> {
        self.frames.insert(page, frame);
        self.askers.remove(&page).unwrap_or_default()
    }

    pub fn forget_pages(&mut self) {
        self.frames.clear();
    }
}
