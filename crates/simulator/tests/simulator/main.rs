//! The simulator's costs, its formulas against the algorithms that they stand for, and the engine against those.

mod bounds;
mod formulas;
mod machine;
