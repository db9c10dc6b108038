//! Decoding through trait objects, so that a type is compiled once for all the fallback codecs.
//!
//! A `deserialize_*` call goes to the codec as a [`Request`], and a `visit_*` call comes back as a
//! [`Token`]. `erased_serde` does the same with over twice the code and compile time per type, and
//! hides the type's name, which the [limits](super::limits) need.
//!
//! The fallback codecs are human-readable, which is serde's default, so nothing asks them.

use std::any::type_name;
use std::cell::Cell;
use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, Expected, MapAccess, SeqAccess, Unexpected,
    VariantAccess, Visitor,
};

use super::fields::{self, FieldCheck, Names, StructId};
use super::limits::{self, Length};
use super::outline::Outline;

type Level<'a> = limits::Level<'a, &'a Context<'a>>;

/// What the levels of one decoding share.
pub(super) struct Context<'a> {
    /// The stored [`Outline::somes`], if the codec has them.
    pub(super) somes: &'a [u8],
    pub(super) nils_read: Cell<usize>,
    pub(super) check: &'a FieldCheck<'a>,
}

/// An error without a message, which needs no code to build or drop.
#[derive(Debug, thiserror::Error)]
#[error("the value failed to deserialize")]
pub(super) struct Failed;

impl de::Error for Failed {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }

    #[inline]
    fn invalid_type(_: Unexpected<'_>, _: &dyn Expected) -> Self {
        Self
    }
}

type Outcome<T = ()> = Result<T, Failed>;

/// A `DeserializeSeed` of the user's type.
pub(super) trait ErasedSeed<'de> {
    fn run(&mut self, input: &mut dyn ErasedDeserializer<'de>) -> Outcome;
}

/// A `Visitor` of the user's type.
pub(super) trait ErasedVisitor<'de> {
    fn visit(&mut self, token: Token<'_, 'de>) -> Outcome;
    fn value_type_name(&self) -> &'static str;
}

/// A codec's `Deserializer`.
pub(super) trait ErasedDeserializer<'de> {
    fn read(&mut self, request: Request, visitor: &mut dyn ErasedVisitor<'de>) -> Outcome;
}

/// A codec's `SeqAccess`, `MapAccess` or `EnumAccess`.
pub(super) trait ErasedAccess<'de> {
    /// Reads an element, a key or a variant's name. At the end, the seed is not run.
    fn next(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome;

    /// Reads a key's value or a newtype variant's content.
    fn value(&mut self, _seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        Err(Failed)
    }

    /// Reads the content of any other variant.
    fn variant(&mut self, _content: Content<'_, 'de>) -> Outcome {
        Err(Failed)
    }

    fn remaining(&self) -> Option<usize> {
        None
    }
}

pub(super) enum Content<'a, 'de> {
    Unit,
    Tuple(usize, &'a mut dyn ErasedVisitor<'de>),
    Struct(Names, &'a mut dyn ErasedVisitor<'de>),
}

/// Holds a seed or a visitor, and then the value that it made, which a trait object cannot return.
///
/// `TOKENS` says which of the visitor's methods are compiled.
pub(super) struct Slot<X, T, const TOKENS: u8 = COMMON> {
    pub(super) inner: Option<X>,
    pub(super) output: Option<T>,
}

/// The visits of a map and a sequence, which is how a struct comes.
const STRUCT: u8 = 0;
/// The visits of text and a number, if the visitor makes a plain enum of a field's or a variant's name.
const NAME: u8 = 1;
/// All visits but those of an option, an enum and a 128-bit number, which come only when asked for.
const COMMON: u8 = 2;
const ALL: u8 = 3;

/// A slot that holds `$inner`. A constructor would be compiled for each type.
macro_rules! slot {
    ($inner:expr $(, $tokens:ident)?) => {
        Slot::<_, _, $($tokens)?> { inner: Some($inner), output: None }
    };
}
pub(super) use slot;

/// Puts `$inner` in `$slot`, runs `$call`, and gives the value that was made.
macro_rules! with_slot {
    ($slot:ident $(<$tokens:ident>)? = $inner:expr => $call:expr) => {{
        let mut $slot = slot!($inner $(, $tokens)?);
        match $call {
            Ok(()) => match $slot.output {
                Some(value) => Ok(value),
                None => Err(Failed),
            },
            Err(Failed) => Err(Failed),
        }
    }};
}

// Here and for visitors, `?` would compile more functions for each type in a debug build.
impl<'de, S: DeserializeSeed<'de>> ErasedSeed<'de> for Slot<S, S::Value> {
    fn run(&mut self, input: &mut dyn ErasedDeserializer<'de>) -> Outcome {
        let Some(seed) = self.inner.take() else {
            return Err(Failed);
        };
        let Ok(value) = seed.deserialize(input) else {
            return Err(Failed);
        };
        self.output = Some(value);
        Ok(())
    }
}

/// Hands an erased seed to a codec.
pub(super) struct Seed<'a, 'de>(pub(super) &'a mut dyn ErasedSeed<'de>, pub(super) Level<'a>);

impl<'de> DeserializeSeed<'de> for Seed<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        to_codec(self.0.run(&mut Input(Some(input), self.1)))
    }
}

fn to_codec<E: de::Error>(outcome: Outcome) -> Result<(), E> {
    outcome.map_err(E::custom)
}

fn from_codec<T, E>(result: Result<T, E>) -> Outcome {
    result.map(drop).map_err(|_| Failed)
}

/// A codec's deserializer, until it is used.
struct Input<'a, D>(Option<D>, Level<'a>);

macro_rules! requests {
    ($($length:ident, $tokens:ident { $($request:ident: $method:ident($($argument:ident: $type:ty),*))* })*) => {
        /// A call of a `Deserializer` method.
        #[derive(Clone, Copy)]
        pub(super) enum Request {
            $($($request($($type),*),)*)*
        }

        impl<'de> Deserializer<'de> for &mut (dyn ErasedDeserializer<'de> + '_) {
            type Error = Failed;

            $($(fn $method<V: Visitor<'de>>(
                self,
                $($argument: $type,)*
                visitor: V,
            ) -> Outcome<V::Value> {
                let request = Request::$request($($argument),*);
                with_slot!(slot<$tokens> = visitor => self.read(request, &mut slot))
            })*)*
        }

        impl<'de, D: Deserializer<'de>> ErasedDeserializer<'de> for Input<'_, D> {
            fn read(&mut self, request: Request, visitor: &mut dyn ErasedVisitor<'de>) -> Outcome {
                let input = self.0.take().ok_or(Failed)?;
                let mut relay = Relay { visitor, level: self.1, length: Length::FromInput, request };
                from_codec(match request {
                    $($(Request::$request($($argument),*) => {
                        relay.length = Length::$length;
                        input.$method($($argument,)* &mut relay)
                    })*)*
                })
            }
        }
    };
}

requests! {
    FromInput, NAME { Name: deserialize_identifier() }
    FromInput, COMMON {
        Unit: deserialize_unit() Bool: deserialize_bool() Char: deserialize_char()
        I8: deserialize_i8() I16: deserialize_i16() I32: deserialize_i32() I64: deserialize_i64()
        U8: deserialize_u8() U16: deserialize_u16() U32: deserialize_u32() U64: deserialize_u64()
        F32: deserialize_f32() F64: deserialize_f64()
        Str: deserialize_str() String: deserialize_string()
        Bytes: deserialize_bytes() ByteBuf: deserialize_byte_buf()
        Seq: deserialize_seq() Map: deserialize_map()
        UnitStruct: deserialize_unit_struct(name: &'static str)
        Newtype: deserialize_newtype_struct(name: &'static str)
    }
    FromInput, ALL {
        Any: deserialize_any() Ignored: deserialize_ignored_any()
        I128: deserialize_i128() U128: deserialize_u128() Option: deserialize_option()
        Enum: deserialize_enum(name: &'static str, variants: Names)
    }
    FromType, COMMON {
        Tuple: deserialize_tuple(len: usize)
        TupleStruct: deserialize_tuple_struct(name: &'static str, len: usize)
    }
    FromType, STRUCT { Struct: deserialize_struct(name: &'static str, fields: Names) }
}

/// Hands an erased visitor to a codec, and applies the limits.
///
/// It is passed by reference: a debug build would keep a copy on the stack for each kind of request.
struct Relay<'a, 'de> {
    visitor: &'a mut dyn ErasedVisitor<'de>,
    level: Level<'a>,
    length: Length,
    request: Request,
}

impl<'de> Relay<'_, 'de> {
    /// Visits a nil, inside the `Some`s that the writer counted around it.
    fn visit_nil(&mut self, plain: Token<'_, 'de>) -> Outcome {
        let Context {
            somes, nils_read, ..
        } = self.level.context;
        match somes.get(nils_read.replace(nils_read.get() + 1)) {
            None | Some(0) => self.visitor.visit(plain),
            Some(&somes) => Nil(somes, self.level).read(self.request, self.visitor),
        }
    }
}

/// A `None` or `()` inside this many `Some`s.
struct Nil<'a>(u8, Level<'a>);

impl<'de> ErasedDeserializer<'de> for Nil<'_> {
    fn read(&mut self, request: Request, visitor: &mut dyn ErasedVisitor<'de>) -> Outcome {
        let Self(somes, level) = *self;
        match (request, somes) {
            (Request::Newtype(_), _) => {
                visitor.visit(Token::Newtype(&mut Nil(somes, level.enter()?)))
            }
            (_, 1..) => visitor.visit(Token::Some(&mut Nil(somes - 1, level.enter()?))),
            (Request::Option(), 0) => visitor.visit(Token::None),
            (_, 0) => visitor.visit(Token::Unit),
        }
    }
}

/// A call of a `Visitor` method.
#[rustfmt::skip]
pub(super) enum Token<'a, 'de> {
    Unit, None, Bool(bool), F32(f32), F64(f64),
    I8(i8), I16(i16), I32(i32), I64(i64), I128(i128),
    U8(u8), U16(u16), U32(u32), U64(u64), U128(u128),
    Str(&'a str), BorrowedStr(&'de str), Bytes(&'a [u8]), BorrowedBytes(&'de [u8]),
    Some(&'a mut dyn ErasedDeserializer<'de>),
    Newtype(&'a mut dyn ErasedDeserializer<'de>),
    Seq(&'a mut dyn ErasedAccess<'de>),
    Map(&'a mut dyn ErasedAccess<'de>),
    Enum(&'a mut dyn ErasedAccess<'de>),
}

impl<'a, 'de: 'a> Token<'a, 'de> {
    fn into_name(self) -> Self {
        match self {
            Self::U8(index) => Self::U64(index.into()),
            Self::U16(index) => Self::U64(index.into()),
            Self::BorrowedStr(name) => Self::Str(name),
            other => other,
        }
    }
}

impl<'de, V: Visitor<'de>, const TOKENS: u8> ErasedVisitor<'de> for Slot<V, V::Value, TOKENS> {
    fn visit(&mut self, token: Token<'_, 'de>) -> Outcome {
        let Some(visitor) = self.inner.take() else {
            return Err(Failed);
        };
        let result = if const { TOKENS == STRUCT } {
            match token {
                Token::Seq(elements) => visitor.visit_seq(elements),
                Token::Map(entries) => visitor.visit_map(entries),
                _ => Err(Failed),
            }
        } else if const { TOKENS == NAME && size_of::<V::Value>() <= 1 } {
            match token.into_name() {
                Token::U64(v) => visitor.visit_u64(v),
                Token::Str(v) => visitor.visit_str(v),
                _ => Err(Failed),
            }
        } else {
            visit_any::<V, TOKENS>(visitor, token)
        };
        let Ok(value) = result else {
            return Err(Failed);
        };
        self.output = Some(value);
        Ok(())
    }

    fn value_type_name(&self) -> &'static str {
        type_name::<V::Value>()
    }
}

/// It is a function of its own since a debug build keeps the variables of the branches that a constant rules out.
fn visit_any<'de, V: Visitor<'de>, const TOKENS: u8>(
    visitor: V,
    token: Token<'_, 'de>,
) -> Outcome<V::Value> {
    match token {
        Token::Unit => visitor.visit_unit(),
        Token::Bool(v) => visitor.visit_bool(v),
        Token::F32(v) => visitor.visit_f32(v),
        Token::F64(v) => visitor.visit_f64(v),
        Token::I8(v) => visitor.visit_i8(v),
        Token::I16(v) => visitor.visit_i16(v),
        Token::I32(v) => visitor.visit_i32(v),
        Token::I64(v) => visitor.visit_i64(v),
        Token::U8(v) => visitor.visit_u8(v),
        Token::U16(v) => visitor.visit_u16(v),
        Token::U32(v) => visitor.visit_u32(v),
        Token::U64(v) => visitor.visit_u64(v),
        Token::Str(v) => visitor.visit_str(v),
        Token::Bytes(v) => visitor.visit_bytes(v),
        Token::BorrowedStr(v) => visitor.visit_borrowed_str(v),
        Token::BorrowedBytes(v) => visitor.visit_borrowed_bytes(v),
        Token::Newtype(input) => visitor.visit_newtype_struct(input),
        Token::Seq(elements) => visitor.visit_seq(elements),
        Token::Map(entries) => visitor.visit_map(entries),
        Token::I128(v) if const { TOKENS == ALL } => visitor.visit_i128(v),
        Token::U128(v) if const { TOKENS == ALL } => visitor.visit_u128(v),
        Token::None if const { TOKENS == ALL } => visitor.visit_none(),
        Token::Some(input) if const { TOKENS == ALL } => visitor.visit_some(input),
        Token::Enum(variant) if const { TOKENS == ALL } => visitor.visit_enum(variant),
        _ => Err(Failed),
    }
}

macro_rules! relay_scalars {
    ($($token:ident: $method:ident($type:ty))*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<(), E> {
            to_codec(self.visitor.visit(Token::$token(value)))
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Relay<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.visitor.value_type_name())
    }

    relay_scalars! {
        Bool: visit_bool(bool) F32: visit_f32(f32) F64: visit_f64(f64)
        I8: visit_i8(i8) I16: visit_i16(i16) I32: visit_i32(i32) I64: visit_i64(i64)
        U8: visit_u8(u8) U16: visit_u16(u16) U32: visit_u32(u32) U64: visit_u64(u64)
        I128: visit_i128(i128) U128: visit_u128(u128)
        Str: visit_str(&str) BorrowedStr: visit_borrowed_str(&'de str)
        Bytes: visit_bytes(&[u8]) BorrowedBytes: visit_borrowed_bytes(&'de [u8])
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        to_codec(self.visit_nil(Token::None))
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        to_codec(match self.request {
            // MessagePack writes this as an empty array, not as a nil.
            Request::UnitStruct(_) => self.visitor.visit(Token::Unit),
            _ => self.visit_nil(Token::Unit),
        })
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        let mut input = Input(Some(input), self.level.enter()?);
        to_codec(self.visitor.visit(Token::Some(&mut input)))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        let mut input = Input(Some(input), self.level.enter()?);
        to_codec(self.visitor.visit(Token::Newtype(&mut input)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<(), A::Error> {
        let level = self.level.enter_seq(self.length, elements.size_hint())?;
        to_codec(
            self.visitor
                .visit(Token::Seq(&mut Elements(elements, level))),
        )
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<(), A::Error> {
        let (len, target) = (entries.size_hint(), self.visitor.value_type_name());
        let level = self.level.enter_map(self.length, len, target)?;
        let mut entries = Entries(entries, level);
        if let Request::Struct(name, fields) = self.request
            && let id = StructId::new(target, fields)
            && !id.is_checked()
        {
            if let Some(outline) = level.context.check.outline {
                let mut entries = ProbedEntries {
                    entries,
                    outline,
                    name,
                    fields,
                    read: Some(0),
                };
                let outcome = self.visitor.visit(Token::Map(&mut entries));
                return to_codec(outcome.map(|()| id.set_checked()));
            }
            level.context.check.is_needed.set(true);
        }
        to_codec(self.visitor.visit(Token::Map(&mut entries)))
    }

    // The variant's content is the level, if it has any.
    fn visit_enum<A: EnumAccess<'de>>(self, name: A) -> Result<(), A::Error> {
        let mut variant = Variant {
            name: Some(name),
            content: None,
            level: self.level,
        };
        to_codec(self.visitor.visit(Token::Enum(&mut variant)))
    }
}

struct Elements<'a, A>(A, Level<'a>);

impl<'de, A: SeqAccess<'de>> ErasedAccess<'de> for Elements<'_, A> {
    fn next(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        from_codec(self.0.next_element_seed(Seed(seed, self.1)))
    }

    fn remaining(&self) -> Option<usize> {
        self.0.size_hint()
    }
}

struct Entries<'a, A>(A, Level<'a>);

impl<'de, A: MapAccess<'de>> ErasedAccess<'de> for Entries<'_, A> {
    fn next(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        from_codec(self.0.next_key_seed(Seed(seed, self.1)))
    }

    fn value(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        from_codec(self.0.next_value_seed(Seed(seed, self.1)))
    }

    fn remaining(&self) -> Option<usize> {
        self.0.size_hint()
    }
}

/// A struct's entries, and then a [`Probe`].
struct ProbedEntries<'a, A> {
    entries: Entries<'a, A>,
    outline: &'a Outline,
    name: &'static str,
    fields: Names,
    /// How many entries have been read, until they end.
    read: Option<usize>,
}

impl<'de, A: MapAccess<'de>> ErasedAccess<'de> for ProbedEntries<'_, A> {
    fn next(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        let Some(read) = self.read else { return Ok(()) };
        let Entries(entries, level) = &mut self.entries;
        let key = entries.next_key_seed(Seed(seed, *level));
        self.read = key.map_err(|_| Failed)?.map(|()| read + 1);
        if self.read.is_none() {
            let index = fields::count_serialized(self.outline, self.name, self.fields, read);
            // If the key is refused, as by `deny_unknown_fields`, the struct sees the entries end.
            let _ = seed.run(&mut Probe(index as u64));
        }
        Ok(())
    }

    fn value(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        match self.read {
            Some(_) => self.entries.value(seed),
            None => seed.run(&mut Probe(0)),
        }
    }
}

/// An entry whose key is the index of a field, and whose value fails unless it is ignored.
struct Probe(u64);

impl<'de> ErasedDeserializer<'de> for Probe {
    fn read(&mut self, request: Request, visitor: &mut dyn ErasedVisitor<'de>) -> Outcome {
        match request {
            // Only a derived struct is known to number its fields. `__Field` is the type of its keys.
            Request::Name() if visitor.value_type_name().ends_with("::__Field") => {
                visitor.visit(Token::U64(self.0))
            }
            Request::Ignored() => visitor.visit(Token::Unit),
            _ => Err(Failed),
        }
    }
}

struct Variant<'a, 'de, A: EnumAccess<'de>> {
    name: Option<A>,
    content: Option<A::Variant>,
    level: Level<'a>,
}

impl<'de, A: EnumAccess<'de>> ErasedAccess<'de> for Variant<'_, 'de, A> {
    fn next(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        let name = self.name.take().ok_or(Failed)?;
        let read = name.variant_seed(Seed(seed, self.level));
        from_codec(read.map(|((), content)| self.content = Some(content)))
    }

    fn value(&mut self, seed: &mut dyn ErasedSeed<'de>) -> Outcome {
        let input = self.content.take().ok_or(Failed)?;
        from_codec(input.newtype_variant_seed(Seed(seed, self.level.enter()?)))
    }

    fn variant(&mut self, content: Content<'_, 'de>) -> Outcome {
        let input = self.content.take().ok_or(Failed)?;
        let relay = |visitor, request| Relay {
            visitor,
            request,
            level: self.level,
            length: Length::FromType,
        };
        from_codec(match content {
            Content::Unit => input.unit_variant(),
            Content::Tuple(len, visitor) => {
                input.tuple_variant(len, &mut relay(visitor, Request::Tuple(len)))
            }
            Content::Struct(fields, visitor) => {
                input.struct_variant(fields, &mut relay(visitor, Request::Struct("", fields)))
            }
        })
    }
}

impl<'de> SeqAccess<'de> for &mut (dyn ErasedAccess<'de> + '_) {
    type Error = Failed;

    #[inline(never)] // Structs with a field of the same type share one copy.
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let mut slot = slot!(seed);
        match self.next(&mut slot) {
            Ok(()) => Ok(slot.output),
            Err(Failed) => Err(Failed),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining()
    }
}

impl<'de> MapAccess<'de> for &mut (dyn ErasedAccess<'de> + '_) {
    type Error = Failed;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<Option<S::Value>> {
        let mut slot = slot!(seed);
        match self.next(&mut slot) {
            Ok(()) => Ok(slot.output),
            Err(Failed) => Err(Failed),
        }
    }

    #[inline(never)] // Structs with a field of the same type share one copy.
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Outcome<S::Value> {
        with_slot!(slot = seed => self.value(&mut slot))
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining()
    }
}

impl<'de> EnumAccess<'de> for &mut (dyn ErasedAccess<'de> + '_) {
    type Error = Failed;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Outcome<(S::Value, Self)> {
        let name = with_slot!(slot = seed => self.next(&mut slot))?;
        Ok((name, self))
    }
}

impl<'de> VariantAccess<'de> for &mut (dyn ErasedAccess<'de> + '_) {
    type Error = Failed;

    fn unit_variant(self) -> Outcome {
        self.variant(Content::Unit)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Outcome<S::Value> {
        with_slot!(slot = seed => self.value(&mut slot))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Outcome<V::Value> {
        with_slot!(slot = visitor => self.variant(Content::Tuple(len, &mut slot)))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Outcome<V::Value> {
        with_slot!(slot<STRUCT> = visitor => self.variant(Content::Struct(fields, &mut slot)))
    }
}
