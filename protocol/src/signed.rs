//! Signed records. The bytes that were signed are the bytes that are stored and forwarded.

use std::{
    collections::BTreeMap,
    ops::Deref,
    sync::{Arc, Mutex, Weak},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Hasher, Identity, MemberId, Message, NetworkId,
    codec::{self, DecodeError},
};

/// The first byte of a record is its format. This is the newest one.
const WIRE_FORMAT: u8 = 2;

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u8,
    network: NetworkId,
    signer: MemberId,
    /// An encoded [`Message`], whose first byte is its type.
    payload: Bytes,
    signature: Bytes,
}

impl Envelope {
    /// The digest that was signed, if it was, and for this network.
    fn check(&self, network: NetworkId) -> Result<Digest, Rejection> {
        if self.network != network {
            return Err(Rejection::OtherNetwork);
        }
        let digest = self.signed_digest();
        self.signer.has_signed(digest, &self.signature).then_some(digest).ok_or(Rejection::Forged)
    }

    fn signed_digest(&self) -> Digest {
        let hasher = Hasher::new("evolvenet record").number(self.format.into());
        hasher.digest(self.network).digest(self.signer).bytes(&self.payload).finish()
    }
}

/// Why a record does not count.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it is in wire format {0}, and this release reads formats 1 to {WIRE_FORMAT}")]
    Format(u8),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("it belongs to another network")]
    OtherNetwork,
    #[error("its signature is wrong")]
    Forged,
    #[error("its signer may not say this")]
    Unauthorised,
    #[error("it is past a limit or contradicts itself")]
    IllFormed,
    #[error("its sender is over its allowance")]
    Flood,
}

/// A value that `signer` signed. Only signing or checking a signature makes one.
#[derive(Debug)]
pub struct Verified<T> {
    value: Arc<T>,
    /// The whole message, which `value` may be a part of.
    message: Arc<Message>,
    signer: MemberId,
    digest: Digest,
    bytes: Bytes,
}

fn decode(payload: &[u8]) -> Result<Arc<Message>, Rejection> {
    let message = codec::decode::<Message>(payload)?;
    message.is_well_formed().then(|| Arc::new(message)).ok_or(Rejection::IllFormed)
}

/// The large records that some member in this process holds. Members that are given the same one, as
/// in a simulation, each check a record's signature and then share one decoded copy.
#[derive(Clone, Default)]
pub struct DecodedRecords(Arc<Mutex<BTreeMap<Digest, Weak<Message>>>>);

impl DecodedRecords {
    const LARGE: usize = 4 << 10;

    fn decode(&self, digest: Digest, payload: &[u8]) -> Result<Arc<Message>, Rejection> {
        let held = || self.0.lock().ok().filter(|_| payload.len() >= Self::LARGE);
        if let Some(message) = held().and_then(|held| held.get(&digest)?.upgrade()) {
            return Ok(message);
        }
        let message = decode(payload)?;
        if let Some(mut held) = held() {
            held.retain(|_, other| other.strong_count() > 0);
            held.insert(digest, Arc::downgrade(&message));
        }
        Ok(message)
    }
}

impl Verified<Message> {
    pub fn sign(message: Message, identity: &Identity, network: NetworkId) -> Self {
        let payload = codec::encode(&message).into();
        let (signer, format) = (identity.id(), message.format());
        let mut envelope = Envelope { format, network, signer, payload, signature: Bytes::new() };
        let digest = envelope.signed_digest();
        envelope.signature = identity.sign(digest).into();
        let message = Arc::new(message);
        Self {
            value: message.clone(),
            message,
            signer,
            digest,
            bytes: codec::encode(&envelope).into(),
        }
    }

    /// Checks the signature before the message is decoded.
    pub fn verify(bytes: Bytes, network: NetworkId) -> Result<Self, Rejection> {
        Self::verify_among(bytes, network, &DecodedRecords::default())
    }

    /// The same for a record from the member's own store. The first release could write one that is
    /// too large to send.
    pub fn from_store(bytes: Bytes, network: NetworkId) -> Result<Self, Rejection> {
        if bytes.len() <= codec::MAX_RECORD {
            return Self::verify(bytes, network);
        }
        let envelope: Envelope = codec::decode_own(&bytes)?;
        let digest = envelope.check(network)?;
        let message = Arc::new(codec::decode_own::<Message>(&envelope.payload)?);
        Ok(Self { value: message.clone(), message, signer: envelope.signer, digest, bytes })
    }

    pub(crate) fn verify_among(
        bytes: Bytes,
        network: NetworkId,
        decoded: &DecodedRecords,
    ) -> Result<Self, Rejection> {
        if let Some(&format) = bytes.first().filter(|format| !(1..=WIRE_FORMAT).contains(format)) {
            return Err(Rejection::Format(format));
        }
        let envelope: Envelope = codec::decode(&bytes)?;
        let digest = envelope.check(network)?;
        let message = decoded.decode(digest, &envelope.payload)?;
        if message.format() != envelope.format {
            return Err(Rejection::IllFormed);
        }
        Ok(Self { value: message.clone(), message, signer: envelope.signer, digest, bytes })
    }

    /// The same record, typed as the part of the message that `pick` finds.
    pub fn narrow<T>(&self, pick: impl FnOnce(&Message) -> Option<&Arc<T>>) -> Option<Verified<T>> {
        let value = pick(&self.value)?.clone();
        Some(Verified {
            value,
            message: self.message.clone(),
            signer: self.signer,
            digest: self.digest,
            bytes: self.bytes.clone(),
        })
    }
}

impl<T> Verified<T> {
    pub fn signer(&self) -> MemberId {
        self.signer
    }

    /// Names the record: the digest that was signed.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn shared(&self) -> Arc<T> {
        self.value.clone()
    }
}

impl<T> Clone for Verified<T> {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            message: self.message.clone(),
            bytes: self.bytes.clone(),
            ..*self
        }
    }
}

impl<T> Deref for Verified<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_covers_the_network_and_the_type() {
        let (key, other) = (Identity::from_secret([1; 32]), Identity::from_secret([2; 32]));
        let record = Verified::sign(Message::Receipt(Digest::default()), &key, key.id().network());
        let envelope = || codec::decode::<Envelope>(record.bytes()).unwrap();
        let moved = Envelope { network: other.id().network(), ..envelope() };
        let mut payload = envelope().payload.to_vec();
        payload[0] += 1;
        let retyped = Envelope { payload: payload.into(), ..envelope() };
        for changed in [moved, retyped] {
            assert_eq!(changed.check(changed.network), Err(Rejection::Forged));
        }
    }
}
