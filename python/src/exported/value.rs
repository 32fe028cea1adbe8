//! Python's numbers, sequences and records as the bytes of a kernel's value.

use super::Place;
use crate::error::Result;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyMemoryView, PyString};
use std::ops::RangeInclusive;
use tilefold::__private::exported::{Member, Type};
use tilefold::element::{Element, bf16, f8e4m3, f16};

/// The greatest `f8e4m3`. A cast saturates there, and would hide a number that is too large.
const MOST_F8: f64 = 448.0;

/// The words of a value that has `size` bytes.
pub fn bytes(
    place: Place<'_>,
    given: &Bound<'_, PyAny>,
    rust_type: &str,
    of: &Type,
    size: usize,
) -> Result<Vec<u8>> {
    let mut words = vec![0; size.next_multiple_of(4)];
    if !matches!(of, Type::Opaque) {
        put(place, given, of, &mut words)?;
        return Ok(words);
    }
    let raw = PyMemoryView::from(given).and_then(|view| view.call_method0("tobytes")?.extract());
    match raw.ok().filter(|raw: &Vec<u8>| raw.len().next_multiple_of(4) == words.len()) {
        Some(raw) => Ok(raw),
        None => place.wrong_type(format!(
            "is a `{rust_type}`, of which the manifest has only the size: export the module again, or give a NumPy scalar or `bytes` that fill {} words of 32 bits",
            words.len() / 4
        )),
    }
}

fn not_a<T>(place: Place<'_>, given: &Bound<'_, PyAny>, expected: &str) -> Result<T> {
    place.wrong_type(format!("must be {expected}, not {}", given.get_type().name()?))
}

/// Writes a value at the start of `bytes`. The loader has checked that it has room.
fn put(place: Place<'_>, given: &Bound<'_, PyAny>, of: &Type, bytes: &mut [u8]) -> Result<()> {
    match *of {
        Type::Opaque => unreachable!("a type with an unknown part is opaque as a whole"),
        Type::Scalar { name, bytes: size } => {
            let bits = scalar(place, given, name, 8 * size)?;
            bytes[..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        Type::Array { item, len, stride } => {
            for (index, part) in items(place, given, len)?.iter().enumerate() {
                let path = &format!("{}[{index}]", place.path);
                put(Place { path, ..place }, part, item, &mut bytes[index * stride..])?;
            }
        }
        Type::Struct(members) => {
            for (member, part) in members.iter().zip(fields(place, given, members)?) {
                let path = &format!("{}.{}", place.path, member.name);
                put(Place { path, ..place }, &part, &member.of, &mut bytes[member.offset..])?;
            }
        }
    }
    Ok(())
}

fn items<'py>(
    place: Place<'_>,
    given: &Bound<'py, PyAny>,
    len: usize,
) -> Result<Vec<Bound<'py, PyAny>>> {
    let is_sequence = given.hasattr("__getitem__")?
        && given.cast::<PyMapping>().is_err()
        && !given.is_instance_of::<PyString>();
    match given.len().ok().filter(|_| is_sequence) {
        None => not_a(place, given, &format!("a sequence of {len}")),
        Some(found) if found != len => place.invalid(format!("must have {len} items, not {found}")),
        Some(_) => Ok((0..len).map(|index| given.get_item(index)).collect::<PyResult<_>>()?),
    }
}

/// By name from a mapping, a dataclass or a named tuple, and else in order.
fn fields<'py>(
    place: Place<'_>,
    given: &Bound<'py, PyAny>,
    members: &[Member],
) -> Result<Vec<Bound<'py, PyAny>>> {
    let wanted: Vec<_> =
        members.iter().map(|member| member.name.trim_start_matches("r#")).collect();
    let is_mapping = given.cast::<PyMapping>().is_ok();
    let names = if is_mapping {
        Some(given.clone())
    } else {
        given.getattr_opt("__dataclass_fields__")?.or(given.getattr_opt("_fields")?)
    };
    let is_tuple = wanted.first() == Some(&"0");
    let Some(names) = names.filter(|_| !is_tuple) else { return items(place, given, wanted.len()) };

    let found =
        names.try_iter()?.map(|name| Ok(name?.to_string())).collect::<PyResult<Vec<_>>>()?;
    if found.len() != wanted.len() || !found.iter().all(|name| wanted.contains(&&**name)) {
        return place.invalid(format!("must have the fields {wanted:?}, not {found:?}"));
    }
    let field = |name| if is_mapping { given.get_item(name) } else { given.getattr(name) };
    Ok(wanted.into_iter().map(field).collect::<PyResult<_>>()?)
}

fn scalar(place: Place<'_>, given: &Bound<'_, PyAny>, name: &str, bits: usize) -> Result<u64> {
    let range = match name.as_bytes()[0] {
        b'i' => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
        b'u' => 0..=(1 << bits) - 1,
        _ if name == "bool" => {
            return given
                .extract::<bool>()
                .map(u64::from)
                .or_else(|_| not_a(place, given, "a bool"));
        }
        _ => return float(place, given, name),
    };
    Ok(integer(place, given, name, range)? as u64)
}

/// `None` if it is too large for a `T`.
fn number<'py, T>(place: Place<'_>, given: &Bound<'py, PyAny>, expected: &str) -> Result<Option<T>>
where
    T: for<'a> FromPyObject<'a, 'py, Error = PyErr>,
{
    match given.extract() {
        Ok(number) => Ok(Some(number)),
        Err(error) if error.is_instance_of::<PyOverflowError>(given.py()) => Ok(None),
        Err(error) if error.is_instance_of::<PyTypeError>(given.py()) => {
            not_a(place, given, expected)
        }
        Err(error) => Err(error.into()),
    }
}

pub fn integer(
    place: Place<'_>,
    given: &Bound<'_, PyAny>,
    name: &str,
    range: RangeInclusive<i128>,
) -> Result<i128> {
    match number(place, given, "an integer")?.filter(|number| range.contains(number)) {
        Some(number) => Ok(number),
        None => place.invalid(format!(
            "is {given}, outside the range of its {name}, {} to {}",
            range.start(),
            range.end()
        )),
    }
}

/// Rounds to nearest. Only an infinity may become one.
fn float(place: Place<'_>, given: &Bound<'_, PyAny>, name: &str) -> Result<u64> {
    fn rounded<T: Element>(x: f64) -> Option<T> {
        Some(x.cast::<T>()).filter(|near| near.cast::<f64>().is_finite() == x.is_finite())
    }
    let bits = number::<f64>(place, given, "a real number")?.and_then(|x| match name {
        "f8e4m3" if x.abs() > MOST_F8 => None,
        "f8e4m3" => Some(x.cast::<f8e4m3>().to_bits().into()),
        "f16" => rounded::<f16>(x).map(|x| x.to_bits().into()),
        "bf16" => rounded::<bf16>(x).map(|x| x.to_bits().into()),
        "f32" => rounded::<f32>(x).map(|x| x.to_bits().into()),
        "f64" => Some(x.to_bits()),
        _ => unreachable!("the loader knows no scalar `{name}`"),
    });
    bits.map_or_else(|| place.invalid(format!("is {given}, outside the range of its {name}")), Ok)
}
