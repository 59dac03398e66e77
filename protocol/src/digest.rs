//! SHA-256 digests, and the ids made of them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

/// A SHA-256 digest. It is hexadecimal in JSON and raw on the wire.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Enough hexadecimal digits for a person to tell digests apart.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..5])
    }

    /// The first eight bytes, for a seed or a stable shuffle.
    pub fn number(&self) -> u64 {
        self.0[..8].iter().fold(0, |n, &b| n << 8 | u64::from(b))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

impl FromStr for Digest {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes)?;
        Ok(Self(bytes))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { self.0.serialize(to) }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            String::deserialize(from)?.parse().map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(from).map(Self)
        }
    }
}

/// Hashes a sequence of fields. Each is framed, so two sequences never share a digest.
pub struct Hasher(Sha256);

impl Hasher {
    /// `purpose` keeps digests of different things apart.
    pub fn new(purpose: &str) -> Self {
        Self(Sha256::new()).bytes(purpose)
    }

    pub fn bytes(self, field: impl AsRef<[u8]>) -> Self {
        let field = field.as_ref();
        let mut framed = self.number(field.len() as u64);
        framed.0.update(field);
        framed
    }

    pub fn number(mut self, field: u64) -> Self {
        self.0.update(field.to_le_bytes());
        self
    }

    pub fn digest(mut self, field: impl Into<Digest>) -> Self {
        self.0.update(field.into().0);
        self
    }

    pub fn value(self, field: &impl Serialize) -> Self {
        self.bytes(crate::codec::encode(field))
    }

    pub fn finish(self) -> Digest {
        Digest(self.0.finalize().into())
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash,
            serde::Serialize, serde::Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(pub $crate::Digest);

        impl $name {
            pub fn short(&self) -> String {
                self.0.short()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<$name> for $crate::Digest {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    };
}
pub(crate) use id;

id!(
    /// Names what an adaptation does, so the same edits from two teams have one id.
    AdaptationId
);
id!(
    /// Names a version together with its place in the chain.
    VersionId
);
id!(
    /// Names a network by its first aggregator key.
    NetworkId
);
