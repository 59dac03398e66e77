//! Ed25519 keys.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::{Digest, Hasher, NetworkId, digest::id};

id!(
    /// The public key of a node or an aggregator.
    MemberId
);

impl MemberId {
    /// The network that this key founds as its first aggregator.
    pub fn network(self) -> NetworkId {
        NetworkId(Hasher::new("network").digest(self).finish())
    }

    pub(crate) fn has_signed(self, digest: Digest, signature: &[u8]) -> bool {
        match (VerifyingKey::from_bytes(&self.0.0), Signature::from_slice(signature)) {
            (Ok(key), Ok(signature)) => key.verify_strict(&digest.0, &signature).is_ok(),
            _ => false,
        }
    }
}

/// A secret key.
#[derive(Clone)]
pub struct Identity(SigningKey);

impl Identity {
    pub fn from_secret(secret: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&secret))
    }

    pub fn secret(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    pub fn id(&self) -> MemberId {
        MemberId(Digest(self.0.verifying_key().to_bytes()))
    }

    pub(crate) fn sign(&self, digest: Digest) -> Vec<u8> {
        self.0.sign(&digest.0).to_bytes().to_vec()
    }
}
