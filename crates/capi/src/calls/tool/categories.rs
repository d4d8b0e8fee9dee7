//! The categories of variables. They never change, and none holds another.

use super::performance::Variable;
use super::{Out, Text, give, give_count, give_index, give_string, nth, required};
use crate::abi::*;
use crate::argument;
use crate::failure::{Result, fail};
use rankwire_engine::SETTINGS;

struct Category {
    name: &'static str,
    meaning: &'static str,
    /// Whether it has the setting of a name.
    has_setting: fn(&str) -> bool,
    has_counters: bool,
}

const RDMA: &str = "RANKWIRE_RDMA_";

const CATEGORIES: [Category; 3] = [
    Category {
        name: "settings",
        meaning: "messages, networks and diagnostics",
        has_setting: |name| !name.starts_with(RDMA),
        has_counters: false,
    },
    Category {
        name: "rdma",
        meaning: "the settings of the transports verbs and roce",
        has_setting: |name| name.starts_with(RDMA),
        has_counters: false,
    },
    Category {
        name: "counters",
        meaning: "the queues and the state of MPI",
        has_setting: |_| false,
        has_counters: true,
    },
];

impl Category {
    fn at(index: c_int) -> Result<Self> {
        nth(CATEGORIES, index, "category")
    }

    fn controls(&self) -> Vec<c_int> {
        (0..).zip(SETTINGS).filter(|(_, setting)| (self.has_setting)(setting.name)).map(|(index, _)| index).collect()
    }

    fn performance_variables(&self) -> Vec<c_int> {
        (0..).zip(Variable::all()).filter(|_| self.has_counters).map(|(index, _)| index).collect()
    }
}

/// # Safety
/// `places` is null, or has room for `room` indices.
unsafe fn give_indices(indices: &[c_int], room: c_int, places: *mut c_int) -> Result {
    let Ok(room) = usize::try_from(room) else { fail!(T_ERR_INVALID, "len is {room}, but may not be negative") };
    // SAFETY: the caller's promise.
    let places = unsafe { argument::slice(argument::cell(places), room.min(indices.len()), "indices") };
    required(places.ok(), "indices")?.iter().zip(indices).for_each(|(place, &index)| place.set(index));
    Ok(())
}

pub(crate) fn t_category_get_num(count: Out) -> Result {
    give_count(count, CATEGORIES.len())
}

pub(crate) fn t_category_changed(changes: Out) -> Result {
    give_count(changes, 0)
}

pub(crate) fn t_category_get_index(name: Option<&CStr>, index: Out) -> Result {
    give_index(CATEGORIES.map(|category| Some(category.name)), name, index)
}

/// # Safety
/// Each string is null, or has the room that its length says.
pub(crate) unsafe fn t_category_get_info(
    index: c_int,
    name: Text,
    meaning: Text,
    controls: Out,
    performance_variables: Out,
    categories: Out,
) -> Result {
    let category = Category::at(index)?;
    give(controls, category.controls().len() as c_int);
    give(performance_variables, category.performance_variables().len() as c_int);
    give(categories, 0);
    // SAFETY: the caller's promise.
    unsafe { give_string(name, category.name).and(give_string(meaning, category.meaning)) }
}

pub(crate) fn t_category_get_num_events(index: c_int, count: Out) -> Result {
    Category::at(index).and_then(|_| give_count(count, 0))
}

/// # Safety
/// `indices` is null, or has room for `room`.
pub(crate) unsafe fn t_category_get_cvars(index: c_int, room: c_int, indices: *mut c_int) -> Result {
    // SAFETY: the caller's promise.
    unsafe { give_indices(&Category::at(index)?.controls(), room, indices) }
}

/// # Safety
/// `indices` is null, or has room for `room`.
pub(crate) unsafe fn t_category_get_pvars(index: c_int, room: c_int, indices: *mut c_int) -> Result {
    // SAFETY: the caller's promise.
    unsafe { give_indices(&Category::at(index)?.performance_variables(), room, indices) }
}

pub(crate) fn t_category_get_events(index: c_int) -> Result {
    Category::at(index).map(drop)
}
