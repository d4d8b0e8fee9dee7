//! Multiplies two matrices and a vector, as a tensor network.

use tnslice::search::{Limits, greedy, slice};
use tnslice::{exec::contract, network::Network};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let network = Network::new([vec!['i', 'j'], vec!['j', 'k'], vec!['k']], ['i'], [('i', 2), ('j', 2), ('k', 2)])?;
    let plan = slice(&network, &greedy(&network, 4, 0), Limits::new(None, 0))?;
    let (swap, scale, vector) = ([0.0, 1.0, 1.0, 0.0], [2.0, 0.0, 0.0, 3.0], [1.0, 10.0]);
    let product = contract(&network, &plan, &[&swap[..], &scale, &vector])?;
    assert_eq!(product[..], [30.0, 2.0]);
    println!("{:?}", &product[..]);
    Ok(())
}
