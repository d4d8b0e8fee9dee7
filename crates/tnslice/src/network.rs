//! A tensor network's shape: which tensors carry which legs, and how long each leg is.
//!
//! A [`Network`] is valid once made. Its legs are numbered in the order in which the inputs first name them, so the
//! same network has the same [`Leg`]s however its file was saved.

mod json;
mod label;

use std::collections::HashMap;

use tinyvec::TinyVec;

pub(crate) use json::parse;
pub use label::Label;

/// One index of a network, shared by any number of its tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Leg(u32);

impl Leg {
    /// The leg's number, below [`Network::leg_count`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The legs of one tensor.
pub type Legs = TinyVec<[Leg; 8]>;

/// Why a network was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NetworkError {
    /// The text is not JSON, or a value has the wrong type.
    #[error("malformed network: {0}")]
    Malformed(String),
    /// There is nothing to contract.
    #[error("the network has no tensors")]
    Empty,
    /// A leg's size is not given.
    #[error("leg {0} has no size")]
    NoSize(Label),
    /// The file is of a format that has no sizes.
    #[error("OMEinsum's writejson leaves out the legs' sizes; add them as `size`, or give tnmpi --leg-size")]
    NoSizes,
    /// A leg's size is zero.
    #[error("leg {0} has size 0; a size must be at least 1")]
    ZeroSize(Label),
    /// A leg is given two sizes.
    #[error("leg {0} is given two sizes, {1} and {2}")]
    TwoSizes(Label, u64, u64),
    /// A label is written both as text and as an integer, which a table of sizes cannot tell apart.
    #[error("labels {0} and {1} cannot be told apart; write both as text or both as integers")]
    Ambiguous(Label, Label),
    /// The output names a leg that no tensor has.
    #[error("output leg {0} is on no tensor")]
    UnknownOutput(Label),
    /// The output names a leg twice.
    #[error("output leg {0} is listed twice")]
    RepeatedOutput(Label),
}

/// The tensors to multiply, and the legs that stay open. Every other leg is summed over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    inputs: Vec<Legs>,
    output: Legs,
    sizes: Vec<u64>,
    labels: Vec<Label>,
    by_key: HashMap<String, Leg>,
}

impl Network {
    /// Makes a network from each tensor's labels, the output's labels and each label's size. Sizes of labels that no
    /// tensor has are ignored.
    ///
    /// ```
    /// # use tnslice::network::Network;
    /// let product = Network::new([['i', 'j'], ['j', 'k']], ['i', 'k'], [('i', 2), ('j', 3), ('k', 4)])?;
    /// assert_eq!(product.elements(product.output()), Some(8));
    /// # Ok::<(), tnslice::network::NetworkError>(())
    /// ```
    pub fn new<L: Into<Label>>(
        inputs: impl IntoIterator<Item = impl IntoIterator<Item = L>>,
        output: impl IntoIterator<Item = L>,
        sizes: impl IntoIterator<Item = (L, u64)>,
    ) -> Result<Self, NetworkError> {
        let mut given = HashMap::new();
        for (label, size) in sizes {
            let label = label.into();
            if let Some(earlier) = given.insert(label.key(), size).filter(|&earlier| earlier != size) {
                return Err(NetworkError::TwoSizes(label, earlier, size));
            }
        }
        let mut network =
            Self { inputs: Vec::new(), output: Legs::new(), sizes: Vec::new(), labels: Vec::new(), by_key: [].into() };
        for labels in inputs {
            let legs = labels.into_iter().map(|label| network.admit(label.into(), &given)).collect::<Result<_, _>>()?;
            network.inputs.push(legs);
        }
        if network.inputs.is_empty() {
            return Err(NetworkError::Empty);
        }
        let mut open = vec![false; network.leg_count()];
        for label in output.into_iter().map(Into::into) {
            let Some(leg) = network.leg(&label) else { return Err(NetworkError::UnknownOutput(label)) };
            if std::mem::replace(&mut open[leg.index()], true) {
                return Err(NetworkError::RepeatedOutput(label));
            }
            network.output.push(leg);
        }
        Ok(network)
    }

    fn admit(&mut self, label: Label, sizes: &HashMap<String, u64>) -> Result<Leg, NetworkError> {
        let key = label.key();
        match (self.by_key.get(&key), sizes.get(&key)) {
            (Some(&leg), _) if *self.label(leg) == label => Ok(leg),
            (Some(&leg), _) => Err(NetworkError::Ambiguous(self.label(leg).clone(), label)),
            (None, None) => Err(NetworkError::NoSize(label)),
            (None, Some(0)) => Err(NetworkError::ZeroSize(label)),
            (None, Some(&size)) => {
                let number = u32::try_from(self.sizes.len());
                let leg = Leg(number.map_err(|_| NetworkError::Malformed("more than 2^32 legs".into()))?);
                self.by_key.insert(key, leg);
                self.sizes.push(size);
                self.labels.push(label);
                Ok(leg)
            }
        }
    }

    /// Each tensor's legs, in the order of its axes. A leg that is listed twice takes a diagonal.
    pub fn inputs(&self) -> &[Legs] {
        &self.inputs
    }

    /// The result's legs, in the order of its axes.
    pub fn output(&self) -> &[Leg] {
        &self.output
    }

    /// How many distinct legs there are.
    pub fn leg_count(&self) -> usize {
        self.sizes.len()
    }

    /// Every leg, in order.
    pub fn legs(&self) -> impl ExactSizeIterator<Item = Leg> + use<> {
        (0..self.sizes.len() as u32).map(Leg)
    }

    /// How many values a leg of this network takes; at least 1.
    pub fn size(&self, leg: Leg) -> u64 {
        self.sizes[leg.index()]
    }

    /// The name that a leg of this network was given.
    pub fn label(&self, leg: Leg) -> &Label {
        &self.labels[leg.index()]
    }

    /// The leg with this name. The integer 7 and the text "7" name the same leg.
    pub fn leg(&self, label: &Label) -> Option<Leg> {
        self.by_key.get(&label.key()).copied()
    }

    /// The elements of a tensor with these legs, or `None` past 64 bits.
    pub fn elements(&self, legs: &[Leg]) -> Option<u64> {
        legs.iter().try_fold(1u64, |product, &leg| product.checked_mul(self.size(leg)))
    }
}
