//! Version 1 of `pgoutput`'s messages, as far as evicting needs them.

use std::io;

use bytes::Buf;

#[derive(Debug, PartialEq)]
pub(super) enum Message<'a> {
    Begin {
        xid: u32,
    },
    Commit {
        end: u64,
    },
    /// Comes before a table's first row, and again whenever the table has changed.
    Relation {
        oid: u32,
        columns: Vec<Column>,
    },
    /// An insert, an update or a delete. An update that leaves the identity alone has no `old`.
    Row {
        oid: u32,
        old: Option<Row<'a>>,
        new: Option<Row<'a>>,
    },
    Truncate {
        oids: Vec<u32>,
    },
    Other,
}

#[derive(Debug, PartialEq)]
pub(super) struct Column {
    pub name: String,
    pub type_oid: u32,
    pub is_identity: bool,
}

pub(super) type Row<'a> = Vec<Value<'a>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Null,
    /// A TOASTed value that the update left alone.
    Unchanged,
    Text(&'a [u8]),
    /// Text in an encoding other than UTF-8.
    Unreadable,
}

impl Value<'_> {
    /// For a stream that is not in UTF-8.
    pub fn keep_only_ascii(&mut self) {
        if matches!(self, Self::Text(bytes) if !bytes.is_ascii()) {
            *self = Self::Unreadable;
        }
    }
}

pub(super) fn parse(mut data: &[u8]) -> io::Result<Message<'_>> {
    let data = &mut data;
    Ok(match data.try_get_u8()? {
        b'B' => {
            take(data, 16)?;
            Message::Begin {
                xid: data.try_get_u32()?,
            }
        }
        b'C' => {
            take(data, 9)?;
            Message::Commit {
                end: data.try_get_u64()?,
            }
        }
        b'R' => {
            let oid = data.try_get_u32()?;
            let (_schema, _name, _identity) = (string(data)?, string(data)?, data.try_get_u8()?);
            let columns = (0..data.try_get_u16()?)
                .map(|_| column(data))
                .collect::<Result<_, _>>()?;
            Message::Relation { oid, columns }
        }
        b'I' | b'U' | b'D' => {
            let (oid, mut old, mut new) = (data.try_get_u32()?, None, None);
            while data.has_remaining() {
                match data.try_get_u8()? {
                    b'K' | b'O' => old = Some(row(data)?),
                    b'N' => new = Some(row(data)?),
                    _ => return Err(malformed()),
                }
            }
            Message::Row { oid, old, new }
        }
        b'T' => {
            let (count, _options) = (data.try_get_u32()?, data.try_get_u8()?);
            let oids = (0..count)
                .map(|_| data.try_get_u32())
                .collect::<Result<_, _>>()?;
            Message::Truncate { oids }
        }
        // An origin, or the name of a type.
        b'O' | b'Y' => Message::Other,
        _ => return Err(malformed()),
    })
}

fn column(data: &mut &[u8]) -> io::Result<Column> {
    let is_identity = data.try_get_u8()? & 1 == 1;
    let (name, type_oid, _modifier) = (string(data)?, data.try_get_u32()?, data.try_get_i32()?);
    Ok(Column {
        name,
        type_oid,
        is_identity,
    })
}

fn row<'a>(data: &mut &'a [u8]) -> io::Result<Row<'a>> {
    let values = (0..data.try_get_u16()?).map(|_| match data.try_get_u8()? {
        b'n' => Ok(Value::Null),
        b'u' => Ok(Value::Unchanged),
        b't' => {
            let len = data.try_get_u32()? as usize;
            take(data, len).map(Value::Text)
        }
        _ => Err(malformed()),
    });
    values.collect()
}

fn string(data: &mut &[u8]) -> io::Result<String> {
    let len = data
        .iter()
        .position(|&byte| byte == 0)
        .ok_or_else(malformed)?;
    Ok(String::from_utf8_lossy(&take(data, len + 1)?[..len]).into_owned())
}

fn take<'a>(data: &mut &'a [u8], len: usize) -> io::Result<&'a [u8]> {
    data.split_off(..len).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("a message of `pgoutput` is malformed")
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x0242nN\0\x02t\0\0\0\x0243u";

    #[test]
    fn an_update_has_both_rows() {
        let old = Some(vec![Value::Text(b"42"), Value::Null]);
        let new = Some(vec![Value::Text(b"43"), Value::Unchanged]);
        assert_eq!(parse(UPDATE).unwrap(), Message::Row { oid: 7, old, new });
    }

    #[test]
    fn a_damaged_message_is_an_error_and_never_a_panic() {
        let mut rng = fastrand::Rng::with_seed(5);
        let refused = (0..5_000).filter(|_| {
            let mut data = UPDATE[..rng.usize(1..UPDATE.len())].to_vec();
            data[0] = rng.choice(*b"BCRIUDT").unwrap();
            let at = rng.usize(..data.len());
            data[at] = rng.u8(..);
            parse(&data).is_err()
        });
        assert!(refused.count() > 2_500);
    }
}
