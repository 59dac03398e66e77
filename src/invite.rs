//! An invite, as one line of text.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use node::Membership;
use protocol::{Digest, MemberId, NetworkId, codec};

/// The digit is the format.
const PREFIX: &str = "evolvenet1_";
const CHECKSUM: usize = 4;

type Fields = (NetworkId, MemberId, String, String, Digest);

pub fn encode(member: &Membership) -> String {
    let mut bytes = codec::encode(&(
        member.network,
        member.aggregator,
        &member.address,
        &member.team,
        member.secret,
    ));
    let checksum = Digest::of(&bytes);
    bytes.extend(&checksum.0[..CHECKSUM]);
    format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
}

/// White space is ignored, since mail and chat programs wrap long lines.
pub fn decode(text: &str) -> Option<Membership> {
    let bytes = URL_SAFE_NO_PAD
        .decode(text.split_whitespace().collect::<String>().strip_prefix(PREFIX)?)
        .ok()?;
    let (body, checksum) = bytes.split_at(bytes.len().checked_sub(CHECKSUM)?);
    let (network, aggregator, address, team, secret): Fields =
        codec::decode(body).ok().filter(|_| Digest::of(body).0.starts_with(checksum))?;
    Some(Membership::new(network, aggregator, address, team, secret))
}
