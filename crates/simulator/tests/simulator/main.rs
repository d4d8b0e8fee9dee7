//! The simulator's costs, and its formulas against the algorithms that they stand for.

mod formulas;
mod machine;
