//! One libp2p peer: its listeners, the addresses that it keeps connected, and its send queues.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    net::SocketAddr,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use libp2p::{
    PeerId, Swarm, SwarmBuilder, gossipsub, identity,
    multiaddr::Protocol,
    noise, request_response,
    swarm::{ConnectionId, SwarmEvent, dial_opts::DialOpts},
    tcp, yamux,
};
use protocol::{Digest, Event, Identity, MemberId, Via};

use crate::{
    Address, Error,
    behaviour::{Behaviour, BehaviourEvent, MAX_BATCH},
};

/// Frames past this are dropped. Machines repeat what matters.
const MAX_QUEUED_BYTES: usize = 8 << 20;
const REDIAL: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(3));
/// Long enough to join.
const STRANGER_TIME: Duration = Duration::from_secs(10);

fn peer_id(member: MemberId) -> Option<PeerId> {
    let key = identity::ed25519::PublicKey::try_from_bytes(&member.0.0).ok()?;
    Some(identity::PublicKey::from(key).to_peer_id())
}

/// The id of an Ed25519 peer holds its key.
fn member_id(peer: PeerId) -> Option<MemberId> {
    let key = identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
    Some(MemberId(Digest(key.try_into_ed25519().ok()?.to_bytes())))
}

struct Link {
    since: Instant,
    queue: VecDeque<Bytes>,
    queued: usize,
    /// One request at a time keeps frames in order.
    sending: bool,
}

struct Target {
    member: Option<PeerId>,
    /// `None` while a lookup, a dial or a connection is under way.
    due: Option<Instant>,
    connection: Option<ConnectionId>,
    attempts: u32,
}

pub(crate) struct Peer {
    swarm: Swarm<Behaviour>,
    topic: gossipsub::IdentTopic,
    links: HashMap<PeerId, Link>,
    targets: BTreeMap<Address, Target>,
    lookups: FuturesUnordered<BoxFuture<'static, (Address, Vec<SocketAddr>)>>,
    inbox: VecDeque<(MemberId, Bytes)>,
    /// The gossip that the machine is looking at.
    unjudged: Option<(gossipsub::MessageId, PeerId)>,
    sweep: tokio::time::Interval,
}

impl Peer {
    pub fn new(identity: &Identity) -> Result<Self, Error> {
        let build = || {
            let key = identity::Keypair::ed25519_from_bytes(identity.secret())?;
            let builder = SwarmBuilder::with_existing_identity(key).with_tokio();
            let builder = builder.with_tcp(
                tcp::Config::default().nodelay(true),
                noise::Config::new,
                yamux::Config::default,
            )?;
            let builder = builder.with_quic().with_behaviour(|_| Behaviour::new())?;
            let mut swarm = builder
                .with_swarm_config(|config| {
                    config.with_idle_connection_timeout(Duration::from_secs(86_400))
                })
                .build();
            let topic = gossipsub::IdentTopic::new("evolvenet/1");
            swarm.behaviour_mut().gossip.inner.subscribe(&topic)?;
            Ok::<_, Box<dyn std::error::Error>>((swarm, topic))
        };
        let (swarm, topic) = build().map_err(|error| Error::Setup(error.to_string()))?;
        let mut sweep = tokio::time::interval(REDIAL.0 * 2);
        sweep.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let (links, targets, lookups, inbox, unjudged) = Default::default();
        Ok(Self { swarm, topic, links, targets, lookups, inbox, unjudged, sweep })
    }

    /// Returns the address with the port that it got.
    pub async fn listen(&mut self, address: &Address) -> Result<Address, Error> {
        let failed =
            |error: &dyn std::fmt::Display| Error::Listen(address.clone(), error.to_string());
        let socket = *address
            .resolve()
            .await
            .map_err(|e| failed(&e))?
            .first()
            .ok_or_else(|| failed(&"it names no host"))?;
        if !address.quic {
            // libp2p shares a port with whoever has it already, and would get half of the calls.
            std::net::TcpListener::bind(socket).map_err(|e| failed(&e))?;
        }
        let listener =
            self.swarm.listen_on(address.at(socket)).map_err(|e| failed(&format!("{e:?}")))?;
        if socket.port() != 0 {
            return Ok(address.clone());
        }
        loop {
            if let SwarmEvent::NewListenAddr { listener_id, address: bound } =
                self.swarm.select_next_some().await
                && let Some(Protocol::Tcp(port) | Protocol::Udp(port)) =
                    bound.iter().nth(1).filter(|_| listener_id == listener)
            {
                return Ok(Address { port, ..address.clone() });
            }
        }
    }

    pub fn set_peers(&mut self, members: Vec<MemberId>, dial: Vec<(MemberId, String)>) {
        for stale in self
            .swarm
            .behaviour_mut()
            .gossip
            .set_members(members.into_iter().filter_map(peer_id).collect())
        {
            self.swarm.close_connection(stale);
        }
        let mut old = std::mem::take(&mut self.targets);
        for (member, address) in dial {
            let Some(address) = address.parse().ok().filter(Address::is_dialable) else { continue };
            let target = old.remove(&address).unwrap_or(Target {
                member: None,
                due: Some(Instant::now()),
                connection: None,
                attempts: 0,
            });
            self.targets.entry(address).or_insert(Target { member: peer_id(member), ..target });
        }
        self.tend();
    }

    pub fn send(&mut self, to: MemberId, frame: Bytes) {
        let Some((peer, link)) =
            peer_id(to).and_then(|peer| Some((peer, self.links.get_mut(&peer)?)))
        else {
            return;
        };
        if link.queued + frame.len() <= MAX_QUEUED_BYTES {
            link.queued += frame.len();
            link.queue.push_back(frame);
        }
        self.pump(peer);
    }

    fn pump(&mut self, peer: PeerId) {
        let Some(link) =
            self.links.get_mut(&peer).filter(|link| !link.sending && !link.queue.is_empty())
        else {
            return;
        };
        let (mut batch, mut size) = (Vec::new(), 0);
        while let Some(frame) = link.queue.pop_front_if(|frame| size + frame.len() + 8 <= MAX_BATCH)
        {
            (size, link.queued) = (size + frame.len() + 8, link.queued - frame.len());
            batch.push(frame);
        }
        link.sending = true;
        self.swarm.behaviour_mut().direct.send_request(&peer, batch);
    }

    pub fn gossip(&mut self, frame: Bytes) {
        // Having no peers is no fault: whoever comes later says hello, and is sent what it lacks.
        let _ = self.swarm.behaviour_mut().gossip.inner.publish(self.topic.clone(), frame);
    }

    /// Settles the gossip that was delivered last: it is passed on, or it goes no further.
    pub fn judge(&mut self, relay: bool) {
        if let Some((id, from)) = self.unjudged.take() {
            let verdict = if relay {
                gossipsub::MessageAcceptance::Accept
            } else {
                gossipsub::MessageAcceptance::Ignore
            };
            self.swarm
                .behaviour_mut()
                .gossip
                .inner
                .report_message_validation_result(&id, &from, verdict);
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.links.values().all(|link| !link.sending)
    }

    /// Dials what is due, and sends away strangers who have had their time.
    fn tend(&mut self) {
        let now = Instant::now();
        for (address, target) in &mut self.targets {
            if target.due.is_some_and(|due| due <= now)
                && target.member.is_none_or(|member| !self.links.contains_key(&member))
            {
                target.due = None;
                let address = address.clone();
                self.lookups.push(
                    async move { (address.clone(), address.resolve().await.unwrap_or_default()) }
                        .boxed(),
                );
            }
        }
        for (peer, link) in &self.links {
            if now - link.since > STRANGER_TIME && !self.swarm.behaviour().gossip.is_member(peer) {
                let _ = self.swarm.disconnect_peer_id(*peer);
            }
        }
    }

    fn dial(&mut self, address: &Address, sockets: &[SocketAddr]) {
        let Some(target) = self.targets.get_mut(address) else { return };
        // Whoever answers proves its key, and the machine decides whether that is a member's. The
        // key is not fixed here, because an aggregator may have a new one.
        let socket = sockets.get(target.attempts as usize % sockets.len().max(1));
        let options = socket.map(|socket| {
            DialOpts::unknown_peer_id().address(address.at(*socket)).allocate_new_port().build()
        });
        target.connection = options.as_ref().map(DialOpts::connection_id);
        if options.is_none_or(|options| self.swarm.dial(options).is_err()) {
            Self::back_off(address, target, "the name cannot be resolved");
        }
    }

    fn back_off(address: &Address, target: &mut Target, why: &str) {
        if target.attempts == 5 {
            tracing::warn!(%address, "cannot connect to a member of the network ({why}); retrying until it answers");
        }
        target.due = Some(Instant::now() + REDIAL.1.min(REDIAL.0 * (1 << target.attempts.min(8))));
        (target.connection, target.attempts) = (None, target.attempts + 1);
    }

    fn lost(&mut self, connection: ConnectionId, why: &str) {
        if let Some((address, target)) =
            self.targets.iter_mut().find(|(_, target)| target.connection == Some(connection))
        {
            Self::back_off(address, target, why);
        }
    }

    /// The next thing that the machine must hear of. It can be cancelled without losing anything.
    pub async fn next<D>(&mut self) -> Option<Event<D>> {
        if let Some((from, frame)) = self.inbox.pop_front() {
            return Some(Event::Received { from, via: Via::Direct, frame });
        }
        tokio::select! {
            event = self.swarm.select_next_some() => return self.translate(event),
            Some((address, sockets)) = self.lookups.next() => self.dial(&address, &sockets),
            _ = self.sweep.tick() => self.tend(),
        }
        None
    }

    fn translate<D>(&mut self, event: SwarmEvent<BehaviourEvent>) -> Option<Event<D>> {
        use request_response::{Event as Direct, Message};
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, num_established, .. }
                if num_established.get() == 1 =>
            {
                self.links.insert(
                    peer_id,
                    Link {
                        since: Instant::now(),
                        queue: VecDeque::new(),
                        queued: 0,
                        sending: false,
                    },
                );
                return member_id(peer_id).map(Event::Connected);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, num_established, .. } => {
                self.lost(connection_id, "the other side hangs up");
                if num_established == 0 {
                    self.links.remove(&peer_id);
                    return member_id(peer_id).map(Event::Disconnected);
                }
            }
            SwarmEvent::OutgoingConnectionError { connection_id, .. } => {
                self.lost(connection_id, "nothing answers there")
            }
            SwarmEvent::Behaviour(BehaviourEvent::Gossip(gossipsub::Event::Message {
                propagation_source,
                message_id,
                message,
            })) => {
                self.unjudged = Some((message_id, propagation_source));
                return Some(Event::Received {
                    from: member_id(propagation_source)?,
                    via: Via::Gossip,
                    frame: message.data.into(),
                });
            }
            SwarmEvent::Behaviour(BehaviourEvent::Direct(Direct::Message {
                peer,
                message,
                connection_id,
            })) => match message {
                Message::Request { request, channel, .. } => {
                    let _ = self.swarm.behaviour_mut().direct.send_response(channel, ());
                    let from = member_id(peer)?;
                    self.inbox.extend(request.into_iter().map(|frame| (from, frame)));
                }
                Message::Response { .. } => {
                    let works = |target: &&mut Target| {
                        target.connection == Some(connection_id) && target.member == Some(peer)
                    };
                    self.targets.values_mut().filter(works).for_each(|target| target.attempts = 0);
                    self.links.get_mut(&peer)?.sending = false;
                    self.pump(peer);
                }
            },
            SwarmEvent::Behaviour(BehaviourEvent::Direct(Direct::OutboundFailure {
                peer,
                connection_id,
                ..
            })) => {
                self.swarm.close_connection(connection_id);
                self.links.get_mut(&peer)?.sending = false;
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{hub_member_and_stranger, next, within_limit};

    /// A hub, a member and a stranger, once the hub has a link to both. The ids are of the last two.
    async fn linked() -> ([Peer; 3], [MemberId; 2]) {
        let (mut peers, [_, node_id, stranger_id]) = hub_member_and_stranger().await;
        while peers[0].links.len() < 2 {
            next(&mut peers).await;
        }
        (peers, [node_id, stranger_id])
    }

    #[tokio::test]
    async fn frames_past_a_links_limit_are_dropped() {
        within_limit(async {
            let (mut peers, [node, _]) = linked().await;
            let frame = Bytes::from(vec![0; 256 << 10]);
            (0..100).for_each(|_| peers[0].send(node, frame.clone()));
            let queue = &peers[0].links[&peer_id(node).unwrap()].queue;
            assert_eq!(queue.iter().map(Bytes::len).sum::<usize>(), 8 << 20);
        })
        .await;
    }

    #[tokio::test]
    async fn a_stranger_that_has_had_its_time_is_sent_away_and_a_member_is_not() {
        within_limit(async {
            let (mut peers, [node, stranger]) = linked().await;
            peers[0].links.values_mut().for_each(|link| link.since -= STRANGER_TIME);
            loop {
                match next(&mut peers).await {
                    (0, Some(Event::Disconnected(id))) => {
                        assert_eq!(id, stranger);
                        peers[0].send(node, Bytes::new());
                    }
                    (1, Some(Event::Received { .. })) => break,
                    _ => {}
                }
            }
        })
        .await;
    }
}
