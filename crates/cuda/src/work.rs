//! Copies and reductions between any layouts, as steps for a GPU.

use rankwire_datatype::Kernel;

use crate::driver::{Error, Result};
use crate::gpu::Queue;
use crate::ptx::Program;
use crate::{Memory, Pending};

/// Whether a GPU can do what `kernel` does.
pub fn can_reduce(kernel: Kernel) -> bool {
    Program::reducing(kernel).is_some()
}

/// Where bytes go: they are stored, perhaps after being reduced with others.
#[derive(Clone)]
pub struct Destination {
    pub(crate) into: Memory,
    pub(crate) reduction: Option<Reduction>,
}

#[derive(Clone)]
pub(crate) struct Reduction {
    pub kernel: Kernel,
    pub operand: Memory,
    pub incoming_first: bool,
}

impl From<Memory> for Destination {
    fn from(into: Memory) -> Self {
        Self { into, reduction: None }
    }
}

impl Destination {
    /// Stores `incoming op operand`, or the other way round. `operand` is as long as `into`, and either the same bytes
    /// or apart.
    pub fn reducing(into: Memory, kernel: Kernel, operand: Memory, incoming_first: bool) -> Self {
        Self { into, reduction: Some(Reduction { kernel, operand, incoming_first }) }
    }

    /// The memory that is written.
    pub fn memory(&self) -> &Memory {
        &self.into
    }

    /// As [`Memory::part`].
    #[must_use]
    pub fn part(&self, offset: usize, length: usize) -> Self {
        let part = |reduction: &Reduction| Reduction { operand: reduction.operand.part(offset, length), ..*reduction };
        Self { into: self.into.part(offset, length), reduction: self.reduction.as_ref().map(part) }
    }

    /// Starts to take `from`, as far as both reach.
    pub fn start(&self, from: &Memory) -> Result<Pending> {
        let mut queue = self.into.gpu.queue()?;
        let length = from.len().min(self.into.len());
        match &self.reduction {
            None => queue.transfer(&from.part(0, length), &self.into.part(0, length))?,
            Some(Reduction { kernel, operand, incoming_first }) => {
                let whole = |memory: &Memory| memory.part(0, length - length % kernel.element_size());
                let [left, right] = if *incoming_first { [from, operand] } else { [operand, from] }.map(whole);
                queue.reduce(*kernel, &left, &right, &whole(&self.into))?;
            }
        }
        queue.submit()
    }
}

impl Memory {
    /// Makes several copies at once, each between two of one length, and waits for all.
    pub fn copy_all<'a>(&self, copies: impl IntoIterator<Item = (&'a Self, &'a Self)>) -> Result<()> {
        let mut queue = self.gpu.queue()?;
        copies.into_iter().try_for_each(|(from, into)| queue.transfer(from, into))?;
        queue.submit()?.wait()
    }

    /// A copy in one piece, on the same GPU.
    pub(crate) fn packed(&self) -> Result<Self> {
        let copy = self.scratch(self.len())?;
        self.copy_all([(self, &copy)]).map(|()| copy)
    }
}

impl Queue {
    fn transfer(&mut self, from: &Memory, into: &Memory) -> Result<()> {
        assert_eq!(from.len(), into.len(), "the sides of a copy differ in length");
        if from.is_empty() {
            return Ok(());
        }
        if from.layout.start().is_some() && into.layout.start().is_some() {
            return self.copy(from, into);
        }
        let from = self.brought_here(from)?;
        if !into.gpu.is(self.gpu) {
            let packed = self.gpu.scratch(from.len())?;
            return packed.copy_all([(&from, &packed)]).and_then(|()| into.copy_all([(&packed, into)]));
        }
        let unit = from.layout.unit(&into.layout, from.len() as u64);
        self.launch(Program::Move(unit), from.len() as u64 / unit, &[&from, into])
    }

    /// The bytes, where a kernel of this GPU can read them.
    fn brought_here(&mut self, memory: &Memory) -> Result<Memory> {
        if memory.gpu.is(self.gpu) {
            return Ok(memory.clone());
        }
        let (packed, here) = (memory.packed()?, self.gpu.scratch(memory.len())?);
        self.copy(&packed, &here).map(|()| here)
    }

    fn reduce(&mut self, kernel: Kernel, left: &Memory, right: &Memory, into: &Memory) -> Result<()> {
        let undefined = || Error(format!("a GPU has no {:?} of {}", kernel.operation(), kernel.primitive().name()));
        let (program, gpu) = (Program::reducing(kernel).ok_or_else(undefined)?, self.gpu);
        if into.is_empty() {
            return Ok(());
        }
        let alignment = kernel.primitive().alignment() as u64;
        let is_array = |it: &Memory| it.gpu.is(gpu) && it.layout.start().is_some_and(|at| at.is_multiple_of(alignment));
        let array = |memory: &Memory| if is_array(memory) { Ok(memory.clone()) } else { gpu.scratch(memory.len()) };
        let arrays = [&array(left)?, &array(right)?, &array(into)?];
        for (operand, array) in [left, right].into_iter().zip(arrays).filter(|(operand, _)| !is_array(operand)) {
            self.transfer(operand, array)?;
        }
        self.launch(program, (into.len() / kernel.element_size()) as u64, &arrays)?;
        if is_array(into) { Ok(()) } else { self.transfer(arrays[2], into) }
    }
}
