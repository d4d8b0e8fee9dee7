//! The source of the ring, the reply line and the inbox on a model of memory, under every interleaving and every reordering that their
//! orderings allow.

#[allow(dead_code)]
#[path = "../src/channel.rs"]
mod channel;
#[allow(dead_code)]
#[path = "../src/inbox.rs"]
mod inbox;
#[allow(dead_code)]
#[path = "../src/ring.rs"]
mod ring;

mod memory {
    pub mod layout {
        pub const LINE: usize = 64;
    }

    pub mod heap {
        #[derive(Clone, Copy)]
        pub struct Block {
            pub offset: usize,
            pub memory: super::region::Region,
        }
    }

    pub(crate) use crate::region;
}

/// Stands in for the shared memory. Each plain access counts as one to its line, and a race on a line is a failure.
#[allow(unsafe_code)]
mod region {
    use loom::cell::UnsafeCell;
    use loom::sync::atomic::AtomicU64;

    use crate::memory::layout::LINE;

    pub struct Memory {
        words: Vec<AtomicU64>,
        turns: Vec<UnsafeCell<()>>,
        bytes: *mut u8,
    }

    #[derive(Clone, Copy)]
    pub struct Region(&'static Memory, usize, usize);

    impl Region {
        pub fn of_lines(lines: usize) -> Self {
            let words = (0..lines * LINE / 8).map(|_| AtomicU64::new(0)).collect();
            let turns = (0..lines).map(|_| UnsafeCell::new(())).collect();
            let bytes = vec![0; lines * LINE].leak().as_mut_ptr();
            Self(Box::leak(Box::new(Memory { words, turns, bytes })), 0, lines * LINE)
        }

        pub fn len(self) -> usize {
            self.2
        }

        pub fn first_line(self) -> Self {
            Self(self.0, self.1, LINE)
        }

        pub fn word(&self, offset: usize) -> &AtomicU64 {
            &self.0.words[(self.1 + offset) / 8]
        }

        pub fn prefetch_for_write(self, _: usize) {}

        pub fn prefetch(self, _: usize) {}

        pub fn touch(mut self) {
            self.bytes_mut(LINE - 1, 1)[0] = 0;
        }

        fn turns(&self, offset: usize, length: usize) -> &[UnsafeCell<()>] {
            assert!(offset + length <= self.2);
            &self.0.turns[(self.1 + offset) / LINE..(self.1 + offset + length).div_ceil(LINE)]
        }

        pub fn bytes(&self, offset: usize, length: usize) -> &[u8] {
            self.turns(offset, length).iter().for_each(|turn| turn.with(|_| ()));
            // SAFETY: in bounds, and the model runs one thread at a time.
            unsafe { std::slice::from_raw_parts(self.0.bytes.add(self.1 + offset), length) }
        }

        pub fn bytes_mut(&mut self, offset: usize, length: usize) -> &mut [u8] {
            self.turns(offset, length).iter().for_each(|turn| turn.with_mut(|_| ()));
            // SAFETY: as above.
            unsafe { std::slice::from_raw_parts_mut(self.0.bytes.add(self.1 + offset), length) }
        }
    }

    #[derive(Clone, Copy)]
    pub struct RingMemory(Region);

    impl RingMemory {
        pub fn new(whole: Region) -> Self {
            Self(whole)
        }

        pub fn len(&self) -> usize {
            self.0.2
        }

        pub fn offset(&self, position: u64) -> usize {
            position as usize % self.len()
        }

        pub fn line(&self, position: u64) -> Region {
            Region(self.0.0, self.offset(position), LINE)
        }

        pub fn after(&self, position: u64, bytes: usize) -> Region {
            assert!(self.offset(position) + LINE + bytes <= self.len());
            Region(self.0.0, self.offset(position) + LINE, bytes)
        }
    }
}

use std::sync::atomic::Ordering::Relaxed;

use channel::Channel;
use inbox::{Contents, Inbox, RingCell};
use memory::heap::Block;
use region::Region;
use ring::{Place, Reader, Record, Writer};

fn write(writer: &mut Writer, number: u8, place: Place) {
    let record = Record::new(1, 8, 8, place);
    while !writer.has_room(record.span()) {
        writer.refresh();
        loom::thread::yield_now();
    }
    if place == Place::OwnLines {
        let mut body = writer.body(8);
        body.bytes_mut(0, 8).fill(number);
        // The worst that a payload can start with: what a record of the next lap would.
        body.word(0).store(0, Relaxed);
    }
    writer.publish(record, |line| line[..9].fill(number));
    writer.continue_burst();
}

fn read(reader: &mut Reader, number: u8, place: Place) {
    let (record, line) = loop {
        match reader.peek() {
            Some(found) => break found,
            None => loom::thread::yield_now(),
        }
    };
    assert!(record.place() == place && record.total() == 8, "record {number} is something else");
    assert_eq!(record.whole(&line), (&[number][..], &[number; 8][..]));
    if place == Place::OwnLines {
        assert_eq!(reader.body(8).bytes(0, 8), [number; 8]);
    }
    reader.consume(record.span(), false);
}

#[test]
fn records_arrive_whole_and_in_order_and_old_payload_passes_for_none() {
    use Place::{OwnLines, Whole};
    // A ring of four lines. In the second lap a record starts where payload lay in the first.
    const PLACES: [Place; 5] = [OwnLines, Whole, Whole, Whole, Whole];
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (ring, consumed) = (Region::of_lines(4), Region::of_lines(1));
        let writing = loom::thread::spawn(move || {
            let mut writer = Writer::new(ring, consumed);
            (1..).zip(PLACES).for_each(|(number, place)| write(&mut writer, number, place));
        });
        let mut reader = Reader::new(ring, consumed);
        (1..).zip(PLACES).for_each(|(number, place)| read(&mut reader, number, place));
        writing.join().unwrap();
    });
}

/// The leader's end and the other.
fn channels() -> [Channel; 2] {
    let [out, back] = [(); 2].map(|()| (Region::of_lines(4), Region::of_lines(1)));
    let reply_line = Region::of_lines(1);
    [(out, back, true), (back, out, false)].map(|(out, back, leads)| {
        let mut channel = Channel::new(Writer::new(out.0, out.1), Reader::new(back.0, back.1), reply_line, leads);
        channel.writer.refresh();
        channel.open_reply_line(reply_line, reply_line);
        channel
    })
}

fn pass(channel: &mut Channel, number: u8) {
    if channel.may_use_reply_line() {
        channel.publish_on_reply_line(Record::new(1, 8, 8, Place::Whole), |line| line[..9].fill(number));
    } else {
        write(&mut channel.writer, number, Place::Whole);
    }
}

/// Says whether it came on the reply line.
fn catch(channel: &mut Channel, number: u8) -> bool {
    let (record, line) = loop {
        match channel.peek() {
            Some(found) => break found,
            None => loom::thread::yield_now(),
        }
    };
    assert_eq!(record.whole(&line), (&[number][..], &[number; 8][..]));
    channel.consume(record, record.span(), false);
    record.is_on_reply_line()
}

#[test]
fn a_record_on_the_reply_line_keeps_its_place_among_those_in_the_ring() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let [mut leader, mut other] = channels();
        let leading = loom::thread::spawn(move || {
            write(&mut leader.writer, 1, Place::Whole);
            pass(&mut leader, 2);
            pass(&mut leader, 3);
            assert!(catch(&mut leader, 4));
            pass(&mut leader, 5);
        });
        assert_eq!([1, 2].map(|number| catch(&mut other, number)), [false, true]);
        pass(&mut other, 4);
        assert_eq!([3, 5].map(|number| catch(&mut other, number)), [false, true]);
        leading.join().unwrap();
    });
}

/// Blocks of so many lines. Their offsets count from 1.
fn heap<const N: usize>(lines: [usize; N]) -> [Block; N] {
    std::array::from_fn(|index| Block { offset: index + 1, memory: Region::of_lines(lines[index]) })
}

fn add_frame(inbox: Inbox, cell: Block, sender: usize, number: u8) {
    while !inbox::is_free(cell) {
        loom::thread::yield_now();
    }
    inbox.add_frame(cell, sender, &[number], &mut &[number; 8][..]);
}

/// Waits for cells, and gives each one's sender with the number of its frame, or with `None` for a ring.
fn take_cells(inbox: Inbox, heap: &[Block]) -> Vec<(usize, Option<u8>)> {
    while inbox.is_empty() {
        loom::thread::yield_now();
    }
    let mut taken = Vec::new();
    let read = |sender, contents: Contents<'_>| match contents {
        Contents::Frame { header, payload } => {
            assert_eq!(payload, [header[0]; 8]);
            taken.push((sender, Some(header[0])));
        }
        Contents::Ring { .. } => taken.push((sender, None)),
    };
    inbox.take_all(&mut Vec::new(), |offset, _| heap[offset - 1].memory, read);
    taken
}

#[test]
fn the_frames_of_two_senders_leave_the_inbox_whole_and_in_order_though_cells_are_used_again() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        let (inbox, cells) = (Inbox(Region::of_lines(1)), heap([1; 3]));
        let senders = [
            loom::thread::spawn(move || {
                (1..=3).for_each(|number| add_frame(inbox, cells[usize::from(number % 2)], 0, number))
            }),
            loom::thread::spawn(move || add_frame(inbox, cells[2], 1, 4)),
        ];
        let mut taken = Vec::new();
        while taken.len() < 4 {
            taken.extend(take_cells(inbox, &cells));
        }
        taken.sort_by_key(|&(sender, _)| sender);
        assert_eq!(taken, [(0, Some(1)), (0, Some(2)), (0, Some(3)), (1, Some(4))]);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
    });
}

#[test]
fn a_ring_is_announced_after_the_frames_before_it_and_once_more_when_its_reader_has_stopped_polling() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (inbox, consumed, blocks @ [cell, ring_cell, ring]) =
            (Inbox(Region::of_lines(1)), Region::of_lines(1), heap([1, 1, 4]));
        let writing = loom::thread::spawn(move || {
            add_frame(inbox, cell, 7, 1);
            let (mut writer, ring_cell) = (Writer::new(ring.memory, consumed), RingCell::new(ring_cell, 7, ring));
            for number in [2, 3] {
                write(&mut writer, number, Place::Whole);
                ring_cell.ask_unless_polled(&inbox);
            }
        });
        let mut taken = take_cells(inbox, &blocks);
        if taken.len() < 2 {
            taken.extend(take_cells(inbox, &blocks));
        }
        assert_eq!(taken, [(7, Some(1)), (7, None)]);
        let mut reader = Reader::new(ring.memory, consumed);
        assert!(reader.peek().is_some(), "the announcement has overtaken its record");
        read(&mut reader, 2, Place::Whole);

        // This races with the second record, which is announced or not. Either way, the next leaves one announcement.
        RingCell(ring_cell).stop_polling();
        read(&mut reader, 3, Place::Whole);
        writing.join().unwrap();
        RingCell(ring_cell).ask_unless_polled(&inbox);
        assert_eq!(take_cells(inbox, &blocks), [(7, None)]);
        RingCell(ring_cell).ask_unless_polled(&inbox);
        assert!(inbox.is_empty());
    });
}
