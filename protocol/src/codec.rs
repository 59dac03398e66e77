//! The binary encoding of everything that is signed or sent. Only this module names bincode.

use serde::{Serialize, de::DeserializeOwned};

/// The largest record. It holds the largest base, or a version of some 100,000 adaptations.
pub const MAX_RECORD: usize = 32 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it is larger than {MAX_RECORD} bytes")]
    TooLarge,
    #[error("it is malformed: {0}")]
    Malformed(String),
    #[error("it is not in canonical form")]
    NotCanonical,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard())
        .expect("wire types have known lengths, and a Vec takes any write")
}

/// Decodes bytes that are the one encoding of their value.
pub fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    if bytes.len() > MAX_RECORD {
        return Err(DecodeError::TooLarge);
    }
    // bincode allocates what a length prefix claims, up to the limit, so a small input gets a
    // small limit. It charges a one-byte integer as eight bytes, hence the factor.
    let value: T = if bytes.len() <= 128 << 10 {
        decode_within::<T, { 8 * (128 << 10) }>(bytes)
    } else {
        decode_within::<T, { 8 * MAX_RECORD }>(bytes)
    }?;
    if encode(&value) == bytes { Ok(value) } else { Err(DecodeError::NotCanonical) }
}

/// Decodes what this member wrote itself, whatever its size. A checksum or a private socket vouches for it.
pub fn decode_own<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    if bytes.len() <= MAX_RECORD {
        decode_within::<T, { 8 * MAX_RECORD }>(bytes)
    } else {
        decode_within::<T, { usize::MAX }>(bytes)
    }
}

fn decode_within<T: DeserializeOwned, const LIMIT: usize>(bytes: &[u8]) -> Result<T, DecodeError> {
    let config = bincode::config::standard().with_limit::<LIMIT>();
    bincode::serde::decode_from_slice(bytes, config)
        .map(|(value, _)| value)
        .map_err(|error| DecodeError::Malformed(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_length_prefix_is_refused() {
        let bytes = [253, 255, 255, 255, 255, 255, 255, 255, 127];
        assert!(matches!(decode::<String>(&bytes), Err(DecodeError::Malformed(_))));
    }

    #[test]
    fn only_one_encoding_is_accepted() {
        assert_eq!(decode::<u32>(&[7]), Ok(7));
        assert_eq!(decode::<u32>(&[251, 7, 0]), Err(DecodeError::NotCanonical));
        assert_eq!(decode::<u32>(&[7, 0]), Err(DecodeError::NotCanonical));
    }
}
