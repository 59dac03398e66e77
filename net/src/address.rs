//! Addresses as users write them.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use libp2p::{Multiaddr, multiaddr::Protocol};

/// `HOST:PORT` for TCP, or `quic://HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub quic: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not an address; write it like 10.0.0.5:7400, hub.example.org:7400, [::1]:7400 or \
     quic://hub:7400"
)]
pub struct AddressError(String);

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let parse = || {
            let (scheme, rest) = text.trim().split_once("://").unwrap_or(("tcp", text.trim()));
            let (host, port) = rest.rsplit_once(':')?;
            let is_name = (1..=253).contains(&host.len())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
            let bracketed = || {
                host.strip_prefix('[')?.strip_suffix(']').filter(|ip| ip.parse::<IpAddr>().is_ok())
            };
            let host = if is_name { host } else { bracketed()? }.to_owned();
            ["tcp", "quic"].contains(&scheme).then_some(Self {
                host,
                port: port.parse().ok()?,
                quic: scheme == "quic",
            })
        };
        parse().ok_or_else(|| AddressError(text.to_owned()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, quic } = self;
        let scheme = if *quic { "quic://" } else { "" };
        if host.contains(':') {
            write!(f, "{scheme}[{host}]:{port}")
        } else {
            write!(f, "{scheme}{host}:{port}")
        }
    }
}

impl Address {
    /// Whether another machine could dial it: `0.0.0.0` and port 0 only make sense to listen on.
    pub fn is_dialable(&self) -> bool {
        self.port != 0 && !self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }

    /// IPv4 comes first, so that `localhost` means the same to whoever listens and whoever dials.
    pub(crate) async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        let mut found: Vec<_> =
            tokio::net::lookup_host((self.host.as_str(), self.port)).await?.collect();
        found.sort_by_key(SocketAddr::is_ipv6);
        Ok(found)
    }

    pub(crate) fn at(&self, socket: SocketAddr) -> Multiaddr {
        let ip = Multiaddr::from(socket.ip());
        if self.quic {
            ip.with(Protocol::Udp(socket.port())).with(Protocol::QuicV1)
        } else {
            ip.with(Protocol::Tcp(socket.port()))
        }
    }
}
