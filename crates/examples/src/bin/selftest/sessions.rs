//! Sessions beside the world.

use rankwire::reduce::Sum;
use rankwire::{BufferSize, ErrorKind, Result, Session, op};

use crate::{LONG, assert_fails, block, ring};

pub fn check() -> Result<()> {
    let session = Session::open()?;
    for name in session.process_sets() {
        let group = session.group(&name)?;
        let comm = session.create(&group, &name)?;
        assert_eq!((Some(comm.rank()), comm.all_reduce(1, Sum)?), (group.rank(), group.size()));
    }
    assert_fails(session.group("mpi://NOTHING"), ErrorKind::Argument);
    its_buffer_serves_what_derives_from_it(&session)?;
    two_groups_are_connected(&session)?;
    session.finalize()
}

fn its_buffer_serves_what_derives_from_it(session: &Session) -> Result<()> {
    let comm = session.create(&session.group(Session::WORLD)?, "buffered")?.split(0, 0)?.duplicate()?;
    let ((before, after), me) = (ring(&comm), comm.rank());
    assert_fails(comm.run(op::send_buffered(&1u8, after, 0)), ErrorKind::Buffer);
    session.attach_buffer(BufferSize::Bytes(8 * LONG))?;
    comm.run(op::send_buffered(&block(me, after, LONG), after, 0))?;
    assert_eq!(comm.receive_vec::<u64>(before, 0)?.0, block(before, me, LONG));
    session.start_flush()?.wait()?;
    session.detach_buffer()
}

fn two_groups_are_connected(session: &Session) -> Result<()> {
    let all = session.group(Session::WORLD)?;
    let (first, rest) = (all.include([0])?, all.exclude([0])?);
    let (ours, theirs) = if first.rank().is_some() { (&first, &rest) } else { (&rest, &first) };
    assert_fails(session.create(theirs, "not ours"), ErrorKind::Communicator);
    if all.size() > 1 {
        assert_eq!(session.connect((ours, 0), (theirs, 0), "halves")?.all_reduce(1, Sum)?, theirs.size());
    }
    Ok(())
}
