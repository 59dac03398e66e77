//! The libp2p protocols: gossip among members only, and direct frames from anyone.

use std::{
    collections::{HashMap, HashSet},
    io,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use either::Either;
use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{
    Multiaddr, PeerId, StreamProtocol, connection_limits,
    core::{Endpoint, transport::PortUse},
    gossipsub, request_response,
    swarm::{
        ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, THandler, THandlerInEvent,
        THandlerOutEvent, ToSwarm,
        behaviour::{ConnectionClosed, ConnectionEstablished},
        dummy,
    },
};
use protocol::{Digest, MAX_FRAME, codec};

/// The frames of one request together. One full frame must fit.
pub(crate) const MAX_BATCH: usize = MAX_FRAME + 4096;
const MAX_STRANGERS: usize = 64;
/// A link on which a request goes unanswered this long is taken for dead.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(NetworkBehaviour)]
pub(crate) struct Behaviour {
    limits: connection_limits::Behaviour,
    pub gossip: MembersOnly,
    pub direct: request_response::Behaviour<Frames>,
}

impl Behaviour {
    pub fn new() -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let config = gossipsub::ConfigBuilder::default()
            // Records carry their own signatures, and are passed on only once those are checked.
            .validation_mode(gossipsub::ValidationMode::Anonymous)
            .validate_messages()
            .message_id_fn(|message| Digest::of(&message.data).0.into())
            .build()?;
        let inner = gossipsub::Behaviour::new(gossipsub::MessageAuthenticity::Anonymous, config)?;
        let limits = connection_limits::ConnectionLimits::default()
            .with_max_pending_incoming(Some(256))
            .with_max_established_per_peer(Some(4));
        let direct = request_response::Config::default()
            .with_request_timeout(REQUEST_TIMEOUT)
            .with_max_concurrent_streams(8);
        Ok(Self {
            limits: connection_limits::Behaviour::new(limits),
            gossip: MembersOnly {
                inner,
                members: HashSet::new(),
                admitted: HashMap::new(),
                strangers: HashMap::new(),
            },
            direct: request_response::Behaviour::new(
                [(
                    StreamProtocol::new("/evolvenet/frames/1"),
                    request_response::ProtocolSupport::Full,
                )],
                direct,
            ),
        })
    }
}

/// A request is a batch of frames. The response only says that it arrived.
#[derive(Clone, Default)]
pub(crate) struct Frames;

impl request_response::Codec for Frames {
    type Protocol = StreamProtocol;
    type Request = Vec<Bytes>;
    type Response = ();

    async fn read_request<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Vec<Bytes>> {
        let mut bytes = Vec::new();
        io.take(MAX_BATCH as u64 + 16).read_to_end(&mut bytes).await?;
        codec::decode(&bytes).map_err(io::Error::other)
    }

    async fn read_response<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<()> {
        io.read_exact(&mut [0]).await
    }

    async fn write_request<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        frames: Vec<Bytes>,
    ) -> io::Result<()> {
        io.write_all(&codec::encode(&frames)).await
    }

    async fn write_response<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        (): (),
    ) -> io::Result<()> {
        io.write_all(&[0]).await
    }
}

/// Gossipsub would serve whoever subscribes. Here a stranger's connection does not speak it at all.
pub(crate) struct MembersOnly {
    pub inner: gossipsub::Behaviour,
    members: HashSet<PeerId>,
    admitted: HashMap<ConnectionId, PeerId>,
    strangers: HashMap<ConnectionId, PeerId>,
}

impl MembersOnly {
    pub fn is_member(&self, peer: &PeerId) -> bool {
        self.members.contains(peer)
    }

    /// Returns the connections that were made under the other status, and have to be made anew.
    pub fn set_members(&mut self, members: HashSet<PeerId>) -> Vec<ConnectionId> {
        self.members = members;
        let dropped = self.admitted.iter().filter(|(_, peer)| !self.is_member(peer));
        dropped
            .chain(self.strangers.iter().filter(|(_, peer)| self.is_member(peer)))
            .map(|(id, _)| *id)
            .collect()
    }

    fn handler(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        gossip: impl FnOnce(
            &mut gossipsub::Behaviour,
        ) -> Result<THandler<gossipsub::Behaviour>, ConnectionDenied>,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        if self.is_member(&peer) {
            let handler = gossip(&mut self.inner)?;
            self.admitted.insert(id, peer);
            Ok(Either::Left(handler))
        } else if self.strangers.len() < MAX_STRANGERS {
            self.strangers.insert(id, peer);
            Ok(Either::Right(dummy::ConnectionHandler))
        } else {
            Err(ConnectionDenied::new("too many strangers"))
        }
    }

    fn admitted_for(&self, peer: PeerId) -> usize {
        self.admitted.values().filter(|admitted| **admitted == peer).count()
    }
}

impl NetworkBehaviour for MembersOnly {
    type ConnectionHandler = Either<THandler<gossipsub::Behaviour>, dummy::ConnectionHandler>;
    type ToSwarm = gossipsub::Event;

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.handler(id, peer, |inner| {
            inner.handle_established_inbound_connection(id, peer, local, remote)
        })
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.handler(id, peer, |inner| {
            inner.handle_established_outbound_connection(id, peer, address, role, port)
        })
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(made)
                if self.admitted.contains_key(&made.connection_id) =>
            {
                let other_established = self.admitted_for(made.peer_id) - 1;
                self.inner.on_swarm_event(FromSwarm::ConnectionEstablished(
                    ConnectionEstablished { other_established, ..made },
                ));
            }
            FromSwarm::ConnectionClosed(closed) => {
                self.strangers.remove(&closed.connection_id);
                if self.admitted.remove(&closed.connection_id).is_some() {
                    let remaining_established = self.admitted_for(closed.peer_id);
                    self.inner.on_swarm_event(FromSwarm::ConnectionClosed(ConnectionClosed {
                        remaining_established,
                        ..closed
                    }));
                }
            }
            _ => {}
        }
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        id: ConnectionId,
        event: THandlerOutEvent<Self>,
    ) {
        let Either::Left(event) = event;
        self.inner.on_connection_handler_event(peer, id, event);
    }

    fn poll(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<ToSwarm<gossipsub::Event, THandlerInEvent<Self>>> {
        self.inner.poll(context).map(|event| event.map_in(Either::Left))
    }
}

#[cfg(test)]
mod tests {
    use libp2p::identity::Keypair;

    use super::*;

    fn peer(key: u8) -> PeerId {
        Keypair::ed25519_from_bytes([key; 32]).unwrap().public().to_peer_id()
    }

    #[tokio::test]
    async fn only_so_many_strangers_are_let_in_and_they_keep_no_member_out() {
        let (mut gossip, address) = (Behaviour::new().unwrap().gossip, Multiaddr::empty());
        gossip.set_members([peer(100)].into());
        let mut is_let_in = |key: u8| {
            let id = ConnectionId::new_unchecked(key.into());
            gossip.handle_established_inbound_connection(id, peer(key), &address, &address).is_ok()
        };
        assert_eq!((0..100).filter(|key| is_let_in(*key)).count(), 64);
        assert!(is_let_in(100));
    }

    #[tokio::test]
    async fn a_member_that_is_revoked_loses_its_gossip_link() {
        let (mut gossip, address) = (Behaviour::new().unwrap().gossip, Multiaddr::empty());
        gossip.set_members([peer(1), peer(2)].into());
        for key in [1, 2] {
            let id = ConnectionId::new_unchecked(key.into());
            gossip
                .handle_established_inbound_connection(id, peer(key), &address, &address)
                .unwrap();
        }
        assert_eq!(gossip.set_members([peer(1)].into()), [ConnectionId::new_unchecked(2)]);
    }
}
