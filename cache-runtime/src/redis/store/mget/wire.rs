//! `MGET` and its reply in RESP 2.
//!
//! The `redis` crate's parser allocates and copies each value, which costs as much as a quarter of a hit.

use std::ops::Range;

use bytes::BytesMut;

use crate::backend::Records;

/// The longest line that is not a value: a length, or an error message.
const MAX_LINE: usize = 4096;

/// An `MGET` that is being put together.
pub(super) struct Command {
    arguments: Vec<u8>,
    /// Of each key: some bits of its hash, and where it ends in `arguments`.
    keys: Vec<(u32, u32)>,
    /// A bit for each key's hash, which spares most new keys the search through `keys`.
    filter: [u64; 8],
}

impl Command {
    pub fn with_capacity(keys: usize, key_len: usize) -> Self {
        Self {
            arguments: Vec::with_capacity(keys * (key_len + 16)),
            keys: Vec::with_capacity(keys),
            filter: [0; 8],
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Adds the key unless it is there already, and returns its place. A hot key's callers arrive
    /// together, and its value may be large.
    pub fn add(&mut self, key: &str, hash: u64) -> usize {
        let (word, bit) = (&mut self.filter[(hash >> 61) as usize], 1 << (hash % 64));
        let may_be_there = std::mem::replace(word, *word | bit) & bit != 0;
        let start = self.arguments.len();
        push_length(&mut self.arguments, b'$', key.len());
        self.arguments.extend_from_slice(key.as_bytes());
        self.arguments.extend_from_slice(b"\r\n");
        let is_same = |&place: &usize| {
            let (bits, end) = self.keys[place];
            let begin = || {
                place
                    .checked_sub(1)
                    .map_or(0, |last| self.keys[last].1 as usize)
            };
            bits == hash as u32 && self.arguments[begin()..end as usize] == self.arguments[start..]
        };
        if may_be_there && let Some(place) = (0..self.len()).find(is_same) {
            self.arguments.truncate(start);
            return place;
        }
        self.keys.push((hash as u32, self.arguments.len() as u32));
        self.keys.len() - 1
    }

    pub fn write_to(&self, out: &mut Vec<u8>) {
        push_length(out, b'*', self.len() + 1);
        out.extend_from_slice(b"$4\r\nMGET\r\n");
        out.extend_from_slice(&self.arguments);
    }
}

fn push_length(out: &mut Vec<u8>, marker: u8, length: usize) {
    out.push(marker);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

#[derive(Debug, PartialEq)]
pub(super) enum Unparsed {
    Incomplete,
    /// It is an error, or otherwise not the reply that was due.
    Unexpected,
}

/// Takes the reply to an `MGET` of `count` keys from the buffer.
pub(super) fn take_reply(buffer: &mut BytesMut, count: usize) -> Result<Records, Unparsed> {
    let mut at = 0;
    if !matches!(line(buffer, &mut at)?, [b'*', digits @ ..] if number(digits)? == count) {
        return Err(Unparsed::Unexpected);
    }
    let mut places = Vec::with_capacity(count);
    for _ in 0..count {
        places.push(value(buffer, &mut at)?);
    }
    let bytes = buffer.split_to(at).freeze();
    Ok(Records { bytes, places })
}

fn value(bytes: &[u8], at: &mut usize) -> Result<Option<Range<usize>>, Unparsed> {
    let length = match line(bytes, at)? {
        b"$-1" => return Ok(None),
        [b'$', digits @ ..] => number(digits)?,
        _ => return Err(Unparsed::Unexpected),
    };
    let place = *at..at.saturating_add(length);
    match bytes.get(place.end..).and_then(<[u8]>::first_chunk) {
        Some(b"\r\n") => *at = place.end + 2,
        Some(_) => return Err(Unparsed::Unexpected),
        None => return Err(Unparsed::Incomplete),
    }
    Ok(Some(place))
}

fn line<'a>(bytes: &'a [u8], at: &mut usize) -> Result<&'a [u8], Unparsed> {
    let rest = &bytes[*at..];
    match rest.iter().take(MAX_LINE).position(|&byte| byte == b'\n') {
        Some(end) => {
            *at += end + 1;
            rest[..end].strip_suffix(b"\r").ok_or(Unparsed::Unexpected)
        }
        None if rest.len() < MAX_LINE => Err(Unparsed::Incomplete),
        None => Err(Unparsed::Unexpected),
    }
}

fn number(digits: &[u8]) -> Result<usize, Unparsed> {
    let append = |number: usize, &digit: &u8| {
        let digit = char::from(digit).to_digit(10)?;
        number.checked_mul(10)?.checked_add(digit as usize)
    };
    let number = digits.iter().try_fold(0, append);
    number
        .filter(|_| !digits.is_empty())
        .ok_or(Unparsed::Unexpected)
}

#[cfg(test)]
mod tests {
    use ::redis::{Value, parse_redis_value};
    use fastrand::Rng;

    use super::*;

    /// Short, and full of what the protocol itself uses.
    fn text(rng: &mut Rng) -> String {
        let len = rng.usize(..4) * rng.usize(..5);
        String::from_iter((0..len).map(|_| rng.choice(['$', '1', '-', '\r', '\n']).unwrap()))
    }

    fn reply(rng: &mut Rng, count: usize) -> Vec<u8> {
        let values = (0..count).map(|_| match (rng.u8(..4), text(rng)) {
            (0, _) => "$-1\r\n".into(),
            (_, value) => format!("${}\r\n{value}\r\n", value.len()),
        });
        format!("*{count}\r\n{}", String::from_iter(values)).into()
    }

    fn as_value(Records { bytes, places }: Records) -> Value {
        let value = |place: Range<usize>| Value::BulkString(bytes[place].into());
        let values = places.into_iter().map(|at| at.map_or(Value::Nil, value));
        Value::Array(values.collect())
    }

    #[test]
    fn a_command_names_each_key_once_even_if_hashes_collide() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..500 {
            let (mut command, mut keys) = (Command::with_capacity(1, 1), Vec::new());
            for _ in 0..rng.usize(1..64) {
                let key = text(&mut rng);
                if !keys.contains(&key) {
                    keys.push(key.clone());
                }
                assert_eq!(keys[command.add(&key, 0)], key);
            }
            let mut bytes = Vec::new();
            command.write_to(&mut bytes);
            assert_eq!(bytes, ::redis::cmd("MGET").arg(keys).get_packed_command());
        }
    }

    #[test]
    fn a_reply_is_taken_once_it_is_whole_and_agrees_with_the_client() {
        let mut rng = Rng::with_seed(2);
        for count in (1..20).cycle().take(300) {
            let bytes = reply(&mut rng, count);
            let mut buffer = BytesMut::new();
            for &byte in &bytes {
                assert_eq!(
                    take_reply(&mut buffer, count).err(),
                    Some(Unparsed::Incomplete)
                );
                buffer.extend([byte]);
            }
            buffer.extend_from_slice(b"*");
            let records = take_reply(&mut buffer, count).unwrap();
            assert_eq!(as_value(records), parse_redis_value(&bytes).unwrap());
            assert_eq!(buffer, b"*"[..]);
        }
    }

    #[test]
    fn any_other_reply_is_unexpected() {
        let endless = "*".repeat(MAX_LINE);
        let overlong = format!("*1\r\n${}0\r\n", usize::MAX);
        for bytes in [
            "+OK\r\n",
            "-LOADING\r\n",
            "*2\r\n",
            "*-1\r\n",
            "*1\n",
            "*1\r\n:1\r\n",
            "*1\r\n$\r\n",
            "*1\r\n$1\r\nab\r\n",
            &endless,
            &overlong,
        ] {
            let error = take_reply(&mut bytes.into(), 1).err();
            assert_eq!(error, Some(Unparsed::Unexpected), "{bytes:?}");
        }
    }
}
