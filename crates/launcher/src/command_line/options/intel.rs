//! The variables with which Intel MPI's users say where ranks go.

use crate::command_line::options::flag::{count, keyword};
use crate::command_line::options::placement::level;
use crate::command_line::options::{Options, Reader};
use crate::placement::binding::domains::{Amount, Domains, Order, Shape};
use crate::placement::binding::{Binding, threads};
use anyhow::{Context, Result};
use rankwire_hardware::{Level, number_list};

/// The keys of `-binding`, and the variables that they stand for.
const BINDING_KEYS: [(&str, &str); 5] = [
    ("pin", "I_MPI_PIN"),
    ("cell", "I_MPI_PIN_CELL"),
    ("map", "I_MPI_PIN_PROCESSOR_LIST"),
    ("domain", "I_MPI_PIN_DOMAIN"),
    ("order", "I_MPI_PIN_ORDER"),
];

impl Reader {
    /// Reads the value of `-binding`, such as `domain=omp;order=scatter`.
    pub(super) fn intel_binding(&mut self, text: &str) -> Result<()> {
        for setting in text.split(';').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (key, value) = setting.split_once('=').with_context(|| format!("'{setting}' has no value"))?;
            let key = keyword(key, &BINDING_KEYS.map(|known| known.0))?;
            BINDING_KEYS.iter().filter(|known| known.0 == key).for_each(|known| self.options.set(known.1, value));
        }
        Ok(())
    }
}

impl Options {
    /// What `read` makes of a variable. A site's modules may have set it, so one that makes no sense stops no job.
    fn intel_variable<T>(&mut self, name: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let text = self.variable_of(0, name)?;
        let value = read(text.to_ascii_lowercase().trim());
        self.notes.extend(value.is_none().then(|| format!("{name}={text} is ignored: the value is not understood")));
        value
    }

    /// Takes from the variables what no option has said.
    pub(super) fn heed_intel_variables(&mut self) {
        let mapping = self.policy.mapping;
        if mapping.per_host.is_none() && mapping.per_part.is_none() {
            self.policy.mapping.per_host = self.intel_variable("I_MPI_PERHOST", |text| match text {
                "all" => Some((1, Level::Thread)),
                "allcores" => Some((1, Level::Core)),
                _ => Some((count(text).ok()?, Level::Host)),
            });
        }
        if self.policy.binding != Binding::Share || mapping.parts.is_some() || mapping.cpus_per_rank.is_some() {
            return;
        }
        if self.intel_variable("I_MPI_PIN", switch) == Some(false) {
            self.policy.binding = Binding::None;
            return;
        }
        let excluded =
            self.intel_variable("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", |text| number_list::processors(text, ','));
        self.policy.excluded = excluded.unwrap_or_default();

        let cell = self.intel_variable("I_MPI_PIN_CELL", |text| match text {
            "unit" => Some(Level::Thread),
            _ => (text == "core").then_some(Level::Core),
        });
        let order = self.intel_variable("I_MPI_PIN_ORDER", order);
        let threads = self.variable_of(0, "OMP_NUM_THREADS").and_then(|text| threads::count(&text));
        let with_shape = |shape| match shape {
            Shape::Listed(_) => Domains { cell: Level::Thread, shape, order: Order::Compact },
            _ => Domains { cell: cell.unwrap_or(Level::Thread), shape, order: order.unwrap_or(Order::Bunch) },
        };
        let domains = (self.intel_variable("I_MPI_PIN_DOMAIN", |text| shape(text, threads)).map(with_shape))
            .or_else(|| self.intel_variable("I_MPI_PIN_PROCESSOR_LIST", processor_list))
            .or_else(|| (cell.is_some() || order.is_some()).then(|| with_shape(Shape::Shares)));
        self.policy.binding = domains.map_or(Binding::Share, Binding::Domains);
    }
}

fn switch(text: &str) -> Option<bool> {
    match text {
        "1" | "on" | "yes" | "enable" | "true" => Some(true),
        "0" | "off" | "no" | "disable" | "false" => Some(false),
        _ => None,
    }
}

fn order(text: &str) -> Option<Order> {
    match text {
        "bunch" => Some(Order::Bunch),
        "compact" => Some(Order::Compact),
        "scatter" => Some(Order::Scatter),
        "spread" => Some(Order::Spread),
        "range" | "platform" => Some(Order::Range),
        _ => None,
    }
}

/// A part's name, `SIZE[:LAYOUT]`, or hexadecimal masks in brackets.
fn shape(text: &str, threads: Option<u32>) -> Option<Shape> {
    if let Some(masks) = text.strip_prefix('[') {
        return masks.strip_suffix(']')?.split(',').map(mask).collect::<Option<_>>().map(Shape::Listed);
    }
    let (size, layout) = text.split_once(':').unwrap_or((text, "compact"));
    let layout = order(layout)?;
    Some(match (size, threads) {
        ("auto", _) | ("omp", None) => Shape::Shares,
        ("omp", Some(threads)) => Shape::Cells(threads, layout),
        _ => level(size).map(Shape::Part).or_else(|| Some(Shape::Cells(count(size).ok()?, layout)))?,
    })
}

/// A mask may be longer than any integer.
fn mask(text: &str) -> Option<Vec<usize>> {
    let digits = text.trim().trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16));
    let digits: Vec<u32> = digits.collect::<Option<_>>()?;
    Some((0..4 * digits.len()).filter(|bit| digits[bit / 4] >> (bit % 4) & 1 == 1).collect())
}

/// Processors' numbers, or `[SET][:map=ORDER]`, or `[SET][:grain=N,shift=N,offset=N]`.
fn processor_list(text: &str) -> Option<Domains> {
    if let Some(processors) = number_list::processors(text, ',') {
        let shape = Shape::Listed(processors.into_iter().map(|processor| vec![processor]).collect());
        return Some(Domains { cell: Level::Thread, shape, order: Order::Compact });
    }
    let (mut cell, mut arranged) = (Level::Core, Order::Compact);
    let [mut grain, mut shift, mut offset] = [1, 1, 0].map(Amount::Number);
    let amount = |text: &str| text.parse().ok().map(Amount::Number).or(level(text).map(Amount::Part));
    for word in text.split([':', ',']).filter(|word| !word.is_empty()) {
        match word.split_once('=').unwrap_or((word, "")) {
            ("all", "") => cell = Level::Thread,
            ("allcores", "") => cell = Level::Core,
            ("allsocks" | "allsockets", "") => cell = Level::Socket,
            ("map", name) | (name, "") => arranged = order(name)?,
            ("grain", "fine") => grain = Amount::Number(1),
            ("grain", text) => grain = amount(text)?,
            ("shift", text) => shift = amount(text)?,
            ("offset" | "postoffset", text) => offset = amount(text)?,
            _ => return None,
        }
    }
    Some(Domains { cell, shape: Shape::Strided { grain, shift, offset }, order: arranged })
}
