//! A point in the history of evictions, and the message by which Redis pushes an eviction.
//!
//! ```text
//! E<point> <the token before it> <reply to>
//! <marked tag> ...
//! <held tag> ...
//! <backstop row>
//! ...
//! ```
//!
//! In a large fleet one message carries several pushes, separated by tabs. Readers acknowledge only the
//! last, and its evictor tells the others.

use std::fmt::{self, Display};

use crate::validity::{Epoch, Position, Stamp, Update};

/// A position with its token, which is a digest of the history up to it. A server that has gone back
/// uses positions again, but not tokens. It is written `<epoch>:<position>:<token>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Point {
    pub stamp: Stamp,
    pub token: u64,
}

impl Point {
    pub fn parse(text: &str) -> Option<Self> {
        let (stamp, token) = text.rsplit_once(':')?;
        Some(Self {
            stamp: parse_stamp(stamp)?,
            token: parse_hex(token)?,
        })
    }
}

impl Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Epoch(epoch), Position(position)) = (self.stamp.epoch, self.stamp.position);
        write!(f, "{epoch:016x}:{position}:{:016x}", self.token)
    }
}

pub(super) fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

pub(super) fn parse_stamp(text: &str) -> Option<Stamp> {
    let (epoch, position) = text.split_once(':')?;
    Some(Stamp {
        epoch: Epoch(parse_hex(epoch)?),
        position: Position(position.parse().ok()?),
    })
}

/// How a reader is to say that it has applied a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ReplyTo {
    /// `-`: no evictor waits, since Redis made the eviction for a writer that died.
    Nobody,
    /// `*`: by a renewal, which records the reader's cursor in Redis.
    Redis,
    /// An id in hexadecimal: by a message on that evictor's own channel.
    Evictor(u64),
}

#[derive(Debug)]
pub(super) struct Push {
    pub at: Point,
    /// Absent if the contents were too large to send, so that the push follows no cursor.
    pub token_before: Option<u64>,
    pub reply_to: ReplyTo,
    contents: String,
}

impl Push {
    pub fn all_in(message: &str) -> Vec<Self> {
        message.split('\t').filter_map(Self::parse).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let (header, contents) = text.strip_prefix('E')?.split_once('\n')?;
        let mut words = header.split(' ');
        Some(Self {
            at: Point::parse(words.next()?)?,
            token_before: parse_hex(words.next()?),
            reply_to: match words.next()? {
                "-" => ReplyTo::Nobody,
                id => parse_hex(id).map_or(ReplyTo::Redis, ReplyTo::Evictor),
            },
            contents: contents.into(),
        })
    }

    pub fn update(&self) -> Update<'_> {
        let head = self.at.stamp;
        let mut lines = self.contents.lines().map(str::split_ascii_whitespace);
        let marks = lines.next().into_iter().flatten();
        Update {
            head,
            from: Position(head.position.0.saturating_sub(1)),
            marks: marks.map(|tag| (tag, head.position)).collect(),
            held: lines.next().into_iter().flatten().collect(),
            is_from_new_server: false,
        }
    }

    pub fn backstop_rows(&self) -> impl Iterator<Item = &str> {
        self.contents.lines().skip(2)
    }
}
