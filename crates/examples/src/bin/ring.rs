//! A text goes round the ring and grows: a message of any length is one call to send and one to receive.

use rankwire::op;

fn main() {
    rankwire::run(|world| {
        let (me, size) = (world.rank(), world.size());
        let (previous, next) = ((me + size - 1) % size, (me + 1) % size);
        if me == 0 {
            let sending = world.start(op::send(String::from("0"), next, 0))?;
            let (path, _) = world.receive_string(previous, 0)?;
            sending.wait()?;
            println!("{path} -> 0");
        } else {
            let (path, _) = world.receive_string(previous, 0)?;
            world.send(&format!("{path} -> {me}"), next, 0)?;
        }
        Ok(())
    });
}
