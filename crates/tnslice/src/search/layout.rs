//! Sets of edges as rows of bits, laid out so that a set's size is a few population counts.

use super::graph::Graph;

/// A base-2 logarithm in fixed point, so that sums are exact.
pub(super) type Bits = i64;

/// Binary places in [`Bits`].
const PLACES: u32 = 24;

/// A factor of two.
pub(super) const ONE: Bits = 1 << PLACES;

/// Fewer edges of one size than this do not get a word to themselves, unless the sizes are few.
const EDGES_FOR_A_WORD: usize = 8;

/// Rounds down, so that a product that meets a bound exactly is not taken to exceed it.
pub(super) fn bits_of(size: u64) -> Bits {
    ((size as f64).log2() * ONE as f64) as Bits
}

/// 2 to a power, within 0.04%, and held to 2^±960 so that sums stay finite.
#[inline(always)]
pub(super) fn power(bits: Bits) -> f64 {
    let bits = bits.clamp(-960 * ONE, 960 * ONE);
    let x = (bits & (ONE - 1)) as f64 / ONE as f64;
    let whole = f64::from_bits((((bits >> PLACES) + 1023) as u64) << 52);
    whole * (1.0 + x * (0.6951 + x * (0.2262 + x * 0.0787)))
}

/// Which bit stands for which edge. Edges of one size share words; those of rare sizes are mixed in the last words.
pub(super) struct Layout {
    /// Words in a set.
    pub words: usize,
    /// The weight of every bit in each of the leading, unmixed words.
    word_weights: Vec<u32>,
    /// Each bit's weight.
    pub weights: Vec<Bits>,
    /// Each bit's edge.
    pub edges: Vec<usize>,
    /// Each edge's bit.
    pub bits: Vec<usize>,
    /// Whether some edge has more than two ends.
    pub has_hyperedges: bool,
}

impl Layout {
    pub fn new(graph: &Graph) -> Self {
        let size = |edge: usize| graph.edges[edge].size;
        let mut order: Vec<_> = (0..graph.edges.len()).collect();
        order.sort_by_key(|&edge| size(edge));
        let classes: Vec<_> = order.chunk_by(|&a, &b| size(a) == size(b)).collect();
        let (common, rare): (Vec<&[usize]>, _) =
            classes.iter().partition(|class| class.len() >= EDGES_FOR_A_WORD || classes.len() <= EDGES_FOR_A_WORD);
        let rare = rare.concat();
        let unmixed: Vec<_> = common.iter().flat_map(|class| class.chunks(64)).collect();
        let words = unmixed.len() + rare.len().div_ceil(64);
        let mut layout = Self {
            words,
            word_weights: unmixed.iter().map(|word| bits_of(size(word[0])) as u32).collect(),
            weights: vec![0; 64 * words],
            edges: vec![0; 64 * words],
            bits: vec![0; order.len()],
            has_hyperedges: graph.edges.iter().any(|edge| edge.pins.len() + usize::from(edge.open) > 2),
        };
        for (word, edges) in unmixed.into_iter().chain(rare.chunks(64)).enumerate() {
            for (bit, &edge) in (64 * word..).zip(edges) {
                (layout.weights[bit], layout.edges[bit], layout.bits[edge]) = (bits_of(size(edge)), edge, bit);
            }
        }
        layout
    }

    /// The logarithm of the size of the set that `combine` makes from these sets, a word at a time.
    #[inline(always)]
    pub fn weigh<const N: usize>(&self, sets: [&[u64]; N], combine: impl Fn([u64; N]) -> u64) -> Bits {
        let unmixed = self.word_weights.len();
        assert!(sets.iter().all(|set| set.len() >= unmixed));
        let word = |at: usize| combine(std::array::from_fn(|set| sets[set][at]));
        let mut sum = 0;
        for at in 0..unmixed {
            sum += Bits::from(word(at).count_ones()) * Bits::from(self.word_weights[at]);
        }
        for at in unmixed..self.words {
            sum += ones(word(at)).map(|bit| self.weights[64 * at + bit]).sum::<Bits>();
        }
        sum
    }
}

/// The positions of a word's set bits.
#[inline(always)]
pub(super) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}
