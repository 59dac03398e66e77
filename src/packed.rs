//! Binary data inside JSON.

use base64::{Engine, engine::general_purpose::STANDARD};
use protocol::codec;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, Error},
};

/// A value that is written in the wire encoding, as Base64.
#[derive(Clone, Debug)]
pub struct Packed<T>(pub T);

impl<T: Serialize> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&STANDARD.encode(codec::encode(&self.0)))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Packed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(from)?).map_err(D::Error::custom)?;
        codec::decode_own(&bytes).map(Self).map_err(D::Error::custom)
    }
}
