//! The `libp2p` driver: every member a real peer on loopback, with a thread and a store of its own.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use aggregator::Aggregator;
use net::{Address, Driver, Store};
use node::Node;
use protocol::Stored;

use crate::{
    Error, Network,
    network::{Trace, watch_node},
};

fn store(folder: &Path, first: Stored) -> Result<(Store, Stored), Error> {
    let (mut store, _) = Store::open(folder)?;
    store.fill(&first)?;
    Ok((store, first))
}

/// `on_round` is called with the number of each round that ends.
pub(crate) fn run(mut network: Network, on_round: &(dyn Fn(u64) + Sync)) -> Result<Trace, Error> {
    let folder = tempfile::Builder::new().prefix("evolvenet-sim-").tempdir()?;
    let any_port = Address { host: "127.0.0.1".into(), port: 0, quic: false };
    let mut hub = Driver::<Aggregator>::new(Some(&network.identity))?;
    let address = hub.listen(&any_port)?.to_string();
    let mut drivers = Vec::new();
    for participant in &mut network.participants {
        let mut driver = Driver::<Node>::new(Some(&participant.identity))?;
        participant.settings.address = Some(driver.listen(&any_port)?.to_string());
        participant.settings.patience = Duration::from_secs(3600);
        drivers.push(driver);
    }
    // On a busy machine a member may be slow to start. Going on without it would change the result.
    network.settings.grace = Duration::from_secs(300);
    let (mut hub_store, stored) = store(&folder.path().join("aggregator"), network.found())?;
    let mut aggregator =
        Aggregator::load(network.identity.clone(), network.settings.clone(), &stored)?;
    let (mut started, decoded) = (Vec::new(), protocol::DecodedRecords::default());
    for (at, participant) in network.participants.iter().enumerate() {
        let (store, stored) =
            store(&folder.path().join(at.to_string()), network.enrol(participant, &address)?)?;
        started.push((participant.start(0, &stored, &decoded)?, store));
    }
    let (hub_handle, handles): (_, Vec<_>) =
        (hub.handle(), drivers.iter().map(Driver::handle).collect());
    let stop_nodes = || handles.iter().for_each(|handle| handle.stop());
    let (start, mut trace) = (Instant::now(), Trace::default());
    let snapshots = thread::scope(|scope| {
        let hub = scope.spawn(|| {
            let watch = |aggregator: &Aggregator| {
                trace.watch_aggregator(aggregator);
                on_round(aggregator.replica().last_round());
            };
            hub.run(&mut aggregator, &mut hub_store, |never| never, || (), watch)
                .inspect_err(|_| stop_nodes())
        });
        let members = network.participants.iter_mut().zip(drivers).zip(started);
        let threads: Vec<_> = members
            .map(|((participant, driver), (mut node, mut store))| {
                scope.spawn(move || {
                    let mut snapshots = Vec::new();
                    let watch = |node: &Node| watch_node(node, &mut snapshots, start.elapsed());
                    let ran = driver
                        .run(
                            &mut node,
                            &mut store,
                            |job| participant.worker.work(job),
                            || (),
                            watch,
                        )
                        .map_err(Error::from);
                    let failure = node.failure().map(|problem| Error::Failed(problem.to_owned()));
                    failure.map_or(ran, Err).inspect_err(|_| stop_nodes()).map(|()| snapshots)
                })
            })
            .collect();
        let crashed = || Error::Failed("a member crashed".into());
        let snapshots: Vec<_> =
            threads.into_iter().map(|thread| thread.join().map_err(|_| crashed())?).collect();
        hub_handle.stop();
        hub.join().map_err(|_| crashed())??;
        snapshots.into_iter().collect::<Result<Vec<_>, Error>>()
    })?;
    Ok(Trace { snapshots, ..trace })
}
