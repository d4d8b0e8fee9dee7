//! Hands each letter to the reader who has waited longest for one like it.

use rankwire_matching::{ContextId, Envelope, FixedMatcher, Pattern, Rank, Tag};

fn main() {
    let (mut readers, context) = (FixedMatcher::<&str, (), 4>::new(), ContextId(0));
    readers.try_post(Pattern { context, source: Some(Rank(1)), tag: None }, "Ada").expect("there is room");
    readers.try_post(Pattern { context, source: None, tag: None }, "Grace").expect("there is room");

    let served = [2, 1, 1].map(|from| readers.take_receive(&Envelope { context, source: Rank(from), tag: Tag(0) }));
    assert_eq!(served, [Some("Grace"), Some("Ada"), None]);
    println!("{served:?}");
}
