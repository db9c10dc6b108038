//! The messages of the `pgoutput` plugin, in version 1 of its protocol.

#![allow(missing_docs, reason = "only `cache-sqlx` sees the public items")]

use bytes::{Buf, Bytes};
use pgwire_replication::Lsn;

/// The id of a table in the catalog.
pub(crate) type Oid = u32;

#[derive(Debug, PartialEq)]
pub(crate) enum Message {
    Begin {
        xid: u32,
    },
    Commit {
        end: Lsn,
    },
    /// The columns of the rows that follow. It comes before a table's first row, and after DDL.
    Relation(Oid, Vec<RelationColumn>),
    Change(Oid, Change),
    Truncate(Vec<Oid>),
    /// A call of `pg_logical_emit_message`.
    Emitted {
        prefix: Bytes,
        content: Bytes,
    },
    /// A type or a replication origin, which the feed does not need.
    Other,
}

#[derive(Debug, PartialEq)]
pub struct RelationColumn {
    pub name: Bytes,
    pub in_identity: bool,
}

/// An insert has only a new row, and a delete only an old one. An update has no old row if its
/// replica identity is unchanged, and an old row has values only for that identity.
#[derive(Debug, PartialEq)]
pub struct Change {
    pub old: Option<Vec<Field>>,
    pub new: Option<Vec<Field>>,
    pub is_insert: bool,
    /// The size of the message, which its fields keep in memory.
    pub(crate) bytes: usize,
}

#[derive(Debug, PartialEq)]
pub enum Field {
    Null,
    Text(Bytes),
    /// A large value that is stored out of line, and that the update left as it was.
    Unchanged,
}

/// `None` if the message is cut short or of an unknown kind.
pub(super) fn parse(mut data: Bytes) -> Option<Message> {
    let data = &mut data;
    Some(match data.try_get_u8().ok()? {
        b'B' => {
            take(data, 16)?; // The commit's position and time.
            let xid = data.try_get_u32().ok()?;
            Message::Begin { xid }
        }
        b'C' => {
            take(data, 9)?; // Flags, and where the commit starts.
            let end = Lsn(data.try_get_u64().ok()?);
            Message::Commit { end }
        }
        b'R' => relation(data)?,
        kind @ (b'I' | b'U' | b'D') => change(kind, data)?,
        b'T' => {
            let count = data.try_get_u32().ok()?;
            take(data, 1)?; // CASCADE and RESTART IDENTITY.
            let tables = (0..count).map(|_| data.try_get_u32().ok());
            Message::Truncate(tables.collect::<Option<_>>()?)
        }
        b'M' => {
            take(data, 9)?; // Flags and position.
            let (prefix, content) = (c_string(data)?, sized(data)?);
            Message::Emitted { prefix, content }
        }
        b'Y' | b'O' => Message::Other,
        _ => return None,
    })
}

fn relation(data: &mut Bytes) -> Option<Message> {
    let oid = data.try_get_u32().ok()?;
    let (_schema, _name, _identity_kind) = (c_string(data)?, c_string(data)?, take(data, 1)?);
    let columns = (0..data.try_get_u16().ok()?).map(|_| {
        let in_identity = data.try_get_u8().ok()? & 1 == 1;
        let name = c_string(data)?;
        take(data, 8)?; // The type and its modifier.
        Some(RelationColumn { name, in_identity })
    });
    Some(Message::Relation(oid, columns.collect::<Option<_>>()?))
}

fn change(kind: u8, data: &mut Bytes) -> Option<Message> {
    let mut change = Change {
        old: None,
        new: None,
        is_insert: kind == b'I',
        bytes: data.len(),
    };
    let oid = data.try_get_u32().ok()?;
    while let Ok(marker) = data.try_get_u8() {
        match marker {
            b'K' | b'O' => change.old = Some(fields(data)?),
            b'N' => change.new = Some(fields(data)?),
            _ => return None,
        }
    }
    let required = if kind == b'D' {
        &change.old
    } else {
        &change.new
    };
    required.is_some().then_some(Message::Change(oid, change))
}

fn fields(data: &mut Bytes) -> Option<Vec<Field>> {
    let count = data.try_get_u16().ok()?;
    let mut fields = Vec::with_capacity(count.into());
    for _ in 0..count {
        fields.push(match data.try_get_u8().ok()? {
            b'n' => Field::Null,
            b'u' => Field::Unchanged,
            b't' => Field::Text(sized(data)?),
            _ => return None,
        });
    }
    Some(fields)
}

fn take(data: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= data.len()).then(|| data.split_to(length))
}

fn sized(data: &mut Bytes) -> Option<Bytes> {
    let length = data.try_get_u32().ok()?.try_into().ok()?;
    take(data, length)
}

fn c_string(data: &mut Bytes) -> Option<Bytes> {
    let text = take(data, data.iter().position(|&byte| byte == 0)?)?;
    take(data, 1).map(|_| text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UPDATE: &[u8] = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";

    #[test]
    fn an_update_has_both_rows_and_none_if_it_is_cut_short() {
        let change = Change {
            old: Some(vec![Field::Text("1".into()), Field::Null]),
            new: Some(vec![Field::Text("2".into()), Field::Unchanged]),
            is_insert: false,
            bytes: UPDATE.len() - 1,
        };
        assert_eq!(parse(UPDATE.into()), Some(Message::Change(7, change)));
        for length in 0..UPDATE.len() {
            assert_eq!(parse(UPDATE[..length].into()), None, "{length}");
        }
    }

    proptest! {
        #[test]
        fn no_bytes_make_it_panic(
            kind in prop::sample::select(b"BCRIUDTM".as_slice()),
            rest in prop::collection::vec(prop::sample::select(b"\0\0\0\x01\x02\xffKNtnu".as_slice()), 0..48),
        ) {
            let message = parse([&[kind], &rest[..]].concat().into());
            prop_assert_ne!(message, Some(Message::Other));
        }
    }
}
