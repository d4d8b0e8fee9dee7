//! Calls from several threads at once, among the ranks that allow it.

use std::sync::Arc;
use std::thread;

use rankwire::reduce::{Custom, Sum};
use rankwire::{Comm, Mpi, Result, Shared};

use crate::{LONG, block, ring};

const THREADS: usize = 3;

pub fn check<'m>(mpi: &'m Arc<Shared<Mpi>>, comm: Comm<'m>) -> Result<()> {
    let comm = mpi.share(comm);
    let (me, (previous, next)) = (comm.rank(), ring(&comm));

    // Messages on one communicator, and collectives on one for each thread.
    let own = (0..THREADS).map(|_| Ok(mpi.share(comm.duplicate()?))).collect::<Result<Vec<_>>>()?;
    in_parallel(own, |index, own| {
        for count in [1, LONG, 10] {
            let mut items = vec![0; count];
            comm.send_receive(&block(me, index, count), next, &mut items, previous, index as u32)?;
            assert_eq!((items, own.all_reduce(index, Sum)?), (block(previous, index, count), index * own.size()));
        }
        Ok(())
    })?;

    // Requests that one thread starts and another completes or waits for.
    let (request, completer) = comm.start_generalized("done")?;
    let (request, completer) = (mpi.share(request), mpi.share(completer));
    thread::scope(|threads| {
        let waiter = threads.spawn(|| request.into_inner().wait().map(|(value, _)| assert_eq!(value, "done")));
        threads.spawn(|| completer.into_inner().complete());
        waiter.join().unwrap()
    })?;

    // A reducer that calls MPI, from inside a call.
    let owner = Arc::clone(mpi);
    let add = Custom::commutative(move |a: usize, b| owner.alone().all_reduce(a + b, Sum).unwrap());
    assert_eq!(comm.all_reduce(me, add)?, (0..comm.size()).sum::<usize>());

    // A thread for each partition.
    let mut send = comm.prepare_partitioned_send(vec![0; THREADS * LONG], THREADS, next, 0)?;
    let mut receive = comm.prepare_partitioned_receive(vec![0; THREADS * LONG], 1, previous, 0)?;
    receive.start().and(send.start())?;
    in_parallel(send.partitions().map(|partition| mpi.share(partition)).collect(), |index, mut partition| {
        partition.copy_from_slice(&block(me, index, LONG));
        partition.into_inner().ready()
    })?;
    assert_eq!(receive.wait()?, Vec::from_iter((0..THREADS).flat_map(|index| block(previous, index, LONG))));
    send.wait()
}

fn in_parallel<T: Send>(items: Vec<T>, work: impl Fn(usize, T) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|threads| {
        let work = &work;
        let running: Vec<_> = (0..).zip(items).map(|(index, item)| threads.spawn(move || work(index, item))).collect();
        running.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
