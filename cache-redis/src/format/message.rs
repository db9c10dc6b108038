//! Pub/sub messages: words separated by one space, of which the first is the format's version.
//!
//! ```text
//! 1 written WRITER INVALIDATION.. EPOCH COUNT
//! 1 echo ID LEASE EPOCH COUNT
//! 1 ack HOLDER EPOCH COUNT
//! 1 settled KEY
//! 1 loaded KEY TOKEN stored|refused ENTRY
//! 1 waiting AWAITED BLOCKED..
//! 1 leased
//! ```
//!
//! The script that publishes `written` or `echo` appends `EPOCH COUNT` to it. `steps/start.lua` writes
//! `settled` and `loaded`. An entry is the only part that need not be text.

use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use cache_core::store::{
    Event, Group, Handover, HeartbeatRequest, InstanceId, Invalidation, Key, LoadWait, Position,
    Stored, Target, Token,
};
use smallvec::SmallVec;

use super::number::{from_hex, hex};

const LOADED: &[u8] = b"1 loaded ";
/// Room for a write of a few keys.
const USUAL_LEN: usize = 256;
pub(crate) const LEASED: &str = "1 leased";

pub(crate) fn written<'a>(
    writer: InstanceId,
    invalidations: impl IntoIterator<Item = &'a Invalidation>,
) -> String {
    let mut text = String::with_capacity(USUAL_LEN);
    _ = write!(text, "1 written {:016x}", writer.0);
    for invalidation in invalidations {
        match invalidation {
            Invalidation::Evict(_) => text.push_str(" evict:"),
            Invalidation::Purge(_) => text.push_str(" purge:"),
            Invalidation::HoldOff(_, span) => _ = write!(text, " hold={}:", span.as_nanos()),
        }
        text.extend(match invalidation.target() {
            Target::Key(key) => ["key:", key.as_str()],
            Target::Group(Group::Cache(name)) => ["cache:", name],
            Target::Group(Group::Tag(name)) => ["tag:", name],
            Target::Namespace => ["all:", ""],
        });
    }
    text
}

pub(crate) fn echo(request: HeartbeatRequest) -> String {
    match request.lease {
        Some(lease) => format!("1 echo {} {}", request.id, lease.as_nanos()),
        None => format!("1 echo {} -", request.id),
    }
}

pub(crate) fn acknowledged(holder: InstanceId, position: Position) -> String {
    let (holder, epoch) = (hex(holder.0), hex(position.epoch));
    format!("1 ack {holder} {epoch} {}", position.count)
}

pub(crate) fn waiting(wait: &LoadWait) -> String {
    let hashes = [&wait.awaited].into_iter().chain(&wait.blocked);
    hashes.fold("1 waiting".into(), |text, &hash| text + " " + &hex(hash))
}

pub(crate) fn parse(message: &[u8]) -> Option<Event> {
    if let Some(rest) = message.strip_prefix(LOADED) {
        return handover(rest).map(Event::Loaded);
    }
    let words: SmallVec<[&str; 16]> = str::from_utf8(message).ok()?.split(' ').collect();
    Some(match words.strip_prefix(&["1"])? {
        ["written", writer, invalidations @ .., epoch, count] => Event::Written {
            position: position(epoch, count)?,
            writer: InstanceId(from_hex(writer)?),
            invalidations: (invalidations.iter().copied())
                .map(invalidation)
                .collect::<Option<_>>()?,
        },
        ["echo", id, lease, epoch, count] => {
            let lease = match *lease {
                "-" => None,
                nanos => Some(duration(nanos)?),
            };
            Event::Echo {
                request: HeartbeatRequest::new(id.parse().ok()?, lease),
                position: position(epoch, count)?,
            }
        }
        ["ack", holder, epoch, count] => Event::Acknowledged {
            holder: InstanceId(from_hex(holder)?),
            position: position(epoch, count)?,
        },
        ["settled", key] => Event::Settled(Key::new(*key)),
        ["waiting", awaited, blocked @ ..] => Event::Waiting(LoadWait::new(
            from_hex(awaited)?,
            blocked
                .iter()
                .copied()
                .map(from_hex)
                .collect::<Option<_>>()?,
        )),
        ["leased"] => Event::Leased,
        _ => return None,
    })
}

fn handover(message: &[u8]) -> Option<Handover> {
    let mut parts = message.splitn(4, |&byte| byte == b' ');
    let mut word = || str::from_utf8(parts.next()?).ok();
    Some(Handover {
        key: Key::new(word()?),
        token: Token(from_hex(word()?)?),
        is_stored: word()? == "stored",
        entry: Stored::new(Bytes::copy_from_slice(parts.next()?), None),
    })
}

fn position(epoch: &str, count: &str) -> Option<Position> {
    Some(Position::new(from_hex(epoch)?, count.parse().ok()?))
}

fn duration(nanos: &str) -> Option<Duration> {
    const BILLION: u128 = 1_000_000_000;
    let nanos: u128 = nanos.parse().ok()?;
    let seconds = (nanos / BILLION).try_into().ok()?;
    Some(Duration::new(seconds, (nanos % BILLION).try_into().ok()?))
}

fn invalidation(word: &str) -> Option<Invalidation> {
    let (verb, target) = word.split_once(':')?;
    let target = match target.split_once(':')? {
        ("key", name) => Target::Key(Key::new(name)),
        ("cache", name) => Target::Group(Group::Cache(name.into())),
        ("tag", name) => Target::Group(Group::Tag(name.into())),
        ("all", "") => Target::Namespace,
        _ => return None,
    };
    match verb {
        "evict" => Some(Invalidation::Evict(target)),
        "purge" => Some(Invalidation::Purge(target)),
        _ => Some(Invalidation::HoldOff(
            target,
            duration(verb.strip_prefix("hold=")?)?,
        )),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::proptest_config::seeded;

    const NAME: &str = "[^\\s\\p{Cc}{}]{0,12}";

    fn any_invalidation() -> impl Strategy<Value = Invalidation> {
        let target = prop_oneof![
            NAME.prop_map(|name| Target::Key(Key::new(name))),
            NAME.prop_map(|name| Target::Group(Group::Cache(name.into()))),
            NAME.prop_map(|name| Target::Group(Group::Tag(name.into()))),
            Just(Target::Namespace),
        ];
        prop_oneof![
            target.clone().prop_map(Invalidation::Evict),
            target.clone().prop_map(Invalidation::Purge),
            (target, any::<Duration>()).prop_map(|(it, span)| Invalidation::HoldOff(it, span)),
        ]
    }

    fn parse_at(head: &str, Position { epoch, count, .. }: Position) -> Option<Event> {
        parse(format!("{head} {} {count}", hex(epoch)).as_bytes())
    }

    #[test]
    fn another_version_or_an_unknown_word_spoils_the_whole_message() {
        for text in [
            "2 leased",
            "1 leased now",
            "1 written 1 evict:key:a burn:key:b 1 1",
            "",
        ] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_write_is_heard_as_it_was_sent(
            writer: u64, epoch: u64, count: u64, invalidations in vec(any_invalidation(), 0..8),
        ) {
            let (writer, position) = (InstanceId(writer), Position::new(epoch, count));
            let heard = parse_at(&written(writer, &invalidations), position);
            prop_assert_eq!(heard, Some(Event::Written { position, writer, invalidations }));
        }

        #[test]
        fn a_handover_may_hold_any_bytes(bytes: Vec<u8>) {
            let message = [b"1 loaded prices:7 000000000000002a refused ", &bytes[..]].concat();
            let (key, token, entry) = (Key::new("prices:7"), Token(42), Stored::new(bytes.into(), None));
            prop_assert_eq!(parse(&message), Some(Event::Loaded(Handover { key, token, entry, is_stored: false })));
        }

        #[test]
        fn a_wait_is_heard_as_it_was_sent(awaited: u64, blocked: Vec<u64>) {
            let wait = LoadWait::new(awaited, blocked);
            prop_assert_eq!(parse(waiting(&wait).as_bytes()), Some(Event::Waiting(wait)));
        }

        #[test]
        fn an_echo_brings_back_its_beat(id: u64, lease: Option<Duration>, epoch: u64, count: u64) {
            let (request, position) = (HeartbeatRequest::new(id, lease), Position::new(epoch, count));
            prop_assert_eq!(parse_at(&echo(request), position), Some(Event::Echo { request, position }));
        }

        #[test]
        fn noise_is_a_message_only_if_it_starts_as_one(
            bytes: Vec<u8>,
            words in "[12]( (written|echo|ack|settled|leased|-|[0-9a-f]{0,45}|(evict|purge):(key|all):.?)){0,6}",
        ) {
            prop_assert!(parse(&bytes).is_none() || bytes.starts_with(b"1 "));
            prop_assert!(parse(words.as_bytes()).is_none() || words.starts_with("1 "));
        }
    }
}
