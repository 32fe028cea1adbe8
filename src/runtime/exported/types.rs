//! The type of an argument: from its `type`, or in a manifest without that, from its `rust_type`.

use super::json::Json;
use super::signature::MOST_BYTES;
use super::{Member, Type};
use crate::element::{Value, bf16, f8e4m3, f16};
use crate::runtime::Error;

macro_rules! types {
    ($($scalar:ty)*) => { &[$(<$scalar>::__TYPE),*] };
}

const SCALARS: &[Type] = types!(bool i8 i16 i32 i64 u8 u16 u32 u64 usize f8e4m3 f16 bf16 f32 f64);

/// A real `rust_type` is far shorter. This bounds the depth of the recursion on it.
const LONGEST_WRITTEN: usize = 500;

/// Of a value whose words have `bytes`.
pub(super) fn of_value(argument: &Json<'_>, bytes: usize) -> Result<&'static Type, Error> {
    let fits = |of: &Type| size(of).is_some_and(|size| size.next_multiple_of(4) == bytes);
    of(argument, bytes, |text| written(text).filter(fits))
}

/// Of the elements of a view, which have `bytes` each.
pub(super) fn of_element(argument: &Json<'_>, bytes: usize) -> Result<&'static Type, Error> {
    of(argument, bytes, |text| {
        let (_, arguments) = text.split_once("View<").or_else(|| text.split_once("ViewMut<"))?;
        written(parts(arguments, ',')[0]).filter(|of| size(of) == Some(bytes))
    })
}

fn of(
    argument: &Json<'_>,
    bytes: usize,
    from_text: impl Fn(&str) -> Option<Type>,
) -> Result<&'static Type, Error> {
    let of = match argument.optional("type") {
        Some(listed) => described(&listed, bytes)?,
        None => Some(argument.field("rust_type").text()?)
            .filter(|text| text.len() <= LONGEST_WRITTEN)
            .and_then(from_text),
    };
    Ok(Box::leak(Box::new(of.unwrap_or(Type::Opaque))))
}

fn scalar(wanted: &str) -> Option<Type> {
    SCALARS.iter().copied().find(|it| matches!(it, Type::Scalar { name, .. } if *name == wanted))
}

/// A type that lies within `room` bytes. `None` if a part of it is of a later release.
fn described(of: &Json<'_>, room: usize) -> Result<Option<Type>, Error> {
    if let Some(item) = of.optional("item") {
        let stride = of.field("stride").number(0, MOST_BYTES)?;
        let len = of.field("len").number(0, room / stride.max(1))?;
        let array = |item| Type::Array { item: Box::leak(Box::new(item)), len, stride };
        return Ok(described(&item, stride)?.map(array));
    }
    if let Some(fields) = of.optional("fields") {
        let member = |field: &Json<'_>| {
            let (name, offset) =
                (field.field("name").name()?, field.field("offset").number(0, room)?);
            Ok(described(&field.field("type"), room - offset)?.map(|of| Member {
                name,
                offset,
                of,
            }))
        };
        let members: Result<Option<Vec<_>>, Error> = fields.list()?.iter().map(member).collect();
        return Ok(members?.map(|members| Type::Struct(members.leak())));
    }
    match of.value().as_str().and_then(scalar) {
        Some(Type::Scalar { bytes, .. }) if bytes > room => {
            Err(of.is_not(format_args!("a type of at most {room} bytes")))
        }
        known => Ok(known),
    }
}

/// A scalar, or tuples and arrays of scalars, as Rust writes them. `None` for an alias or a struct.
fn written(text: &str) -> Option<Type> {
    let words = |of: &Type| Some(size(of)?.next_multiple_of(4));
    if let Some(inside) = text.strip_prefix('(') {
        let (mut members, mut offset) = (Vec::new(), 0);
        for (place, part) in parts(inside, ',').into_iter().enumerate() {
            let (name, of) = (["0", "1", "2", "3"].get(place)?, written(part)?);
            members.push(Member { name, offset, of });
            offset += words(&of)?;
        }
        return Some(Type::Struct(members.leak()));
    }
    if let Some(inside) = text.strip_prefix('[') {
        let [item, len] = parts(inside, ';')[..] else { return None };
        let (item, len) = (written(item)?, len.parse().ok()?);
        return Some(Type::Array { stride: words(&item)?, item: Box::leak(Box::new(item)), len });
    }
    scalar(text.rsplit("::").next()?)
}

/// The size in memory of a type that `written` gave, unless it is absurd.
fn size(of: &Type) -> Option<usize> {
    let bytes = match *of {
        Type::Opaque => None,
        Type::Scalar { bytes, .. } => Some(bytes),
        Type::Array { len, stride, .. } => len.checked_mul(stride),
        Type::Struct(members) => {
            let last = members.last()?;
            Some(last.offset + size(&last.of)?.next_multiple_of(4))
        }
    };
    bytes.filter(|&bytes| bytes <= MOST_BYTES)
}

/// Splits what follows an opening bracket, up to the one that closes it: `a,(b,c)>,d` is `a` and `(b,c)`.
fn parts(text: &str, separator: char) -> Vec<&str> {
    let (mut parts, mut start, mut end, mut depth) = (Vec::new(), 0, text.len(), 0);
    for (at, character) in text.char_indices() {
        match character {
            '(' | '[' | '<' => depth += 1,
            ')' | ']' | '>' if depth > 0 => depth -= 1,
            ')' | ']' | '>' => {
                end = at;
                break;
            }
            _ if character == separator && depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..end]);
    parts
}
