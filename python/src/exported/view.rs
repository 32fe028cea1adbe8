//! A DLPack tensor as the elements of a kernel's view.

use super::Place;
use crate::device::{self, Device};
use crate::error::Result;
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDeviceType};
use dlpark::python::{ImportedDlpack, from_dlpack};
use pyo3::prelude::*;
use tilefold::__private::exported::{Array, Type};

/// Takes over a capsule, if the kernel may use its memory. Dropping the result gives it back.
pub fn borrow(
    place: Place<'_>,
    capsule: &Bound<'_, PyAny>,
    device: &Device,
    is_written: bool,
) -> Result<ImportedDlpack> {
    const HOST: [DLDeviceType; 3] =
        [DLDeviceType::CPU, DLDeviceType::CUDAHOST, DLDeviceType::ROCMHOST];
    let imported = from_dlpack(capsule.as_borrowed(), None, None)?;
    let tensor =
        imported.validate().or_else(|why| place.invalid(format!("is malformed: {why}")))?;
    let fault = if HOST.contains(&tensor.device().device_type) == (device.kind == device::Kind::Gpu)
    {
        "is not on the device that its `__dlpack_device__` names"
    } else if tensor.data_ptr().is_null() && tensor.num_elements() > 0 {
        "has no memory"
    } else if is_written && imported.flags().contains(DlpackFlags::READ_ONLY) {
        "is written by the kernel, but the array is read-only"
    } else if imported.flags().contains(DlpackFlags::IS_COPIED) {
        "was copied by its library, and not shared"
    } else {
        return Ok(imported);
    };
    place.invalid(fault.into())
}

/// As NumPy and PyTorch call it.
fn dtype_name(DLDataType { code, bits, lanes }: DLDataType) -> String {
    let name = match code {
        DLDataTypeCode::INT => format!("int{bits}"),
        DLDataTypeCode::UINT => format!("uint{bits}"),
        DLDataTypeCode::FLOAT => format!("float{bits}"),
        DLDataTypeCode::BFLOAT => format!("bfloat{bits}"),
        DLDataTypeCode::COMPLEX => format!("complex{bits}"),
        DLDataTypeCode::BOOL if bits == 8 => "bool".into(),
        DLDataTypeCode::FLOAT8_E4M3FN if bits == 8 => "float8_e4m3fn".into(),
        DLDataTypeCode(code) => format!("DLPack's type {code} of {bits} bits"),
    };
    if lanes == 1 { name } else { format!("{name} x {lanes}") }
}

/// The same for one of Rust's scalars.
fn dtype_of(scalar: &str) -> String {
    match (scalar, scalar.split_at(1)) {
        ("bool", _) => "bool".into(),
        ("bf16", _) => "bfloat16".into(),
        ("f8e4m3", _) => "float8_e4m3fn".into(),
        ("usize", _) => "uint64".into(),
        (_, ("i", bits)) => format!("int{bits}"),
        (_, ("u", bits)) => format!("uint{bits}"),
        (_, (_, bits)) => format!("float{bits}"),
    }
}

/// The one scalar that all of a type's numbers are, and the bytes that they fill.
fn sole_scalar(of: &Type) -> Option<(&'static str, usize)> {
    match *of {
        Type::Opaque => None,
        Type::Scalar { name, bytes } => Some((name, bytes)),
        Type::Array { item, len, .. } => sole_scalar(item).map(|(name, bytes)| (name, len * bytes)),
        Type::Struct(members) => {
            let (first, _) = sole_scalar(&members.first()?.of)?;
            let bytes = |of| sole_scalar(of).filter(|(name, _)| *name == first).map(|it| it.1);
            Some((first, members.iter().map(|member| bytes(&member.of)).sum::<Option<_>>()?))
        }
    }
}

/// The tensor as elements of the type `of`, which have `bytes` each.
///
/// DLPack has no structs. So an element that is no scalar lies along one more axis, the last.
pub fn array(
    place: Place<'_>,
    imported: &ImportedDlpack,
    of: &Type,
    bytes: usize,
) -> Result<Array> {
    let malformed = |why| place.invalid(format!("is malformed: {why}"));
    let tensor = imported.validate().expect("`borrow` has checked it");
    let strides = tensor.strides_or_compact().or_else(malformed)?;
    let axis = |(&len, &stride): (&i64, &i64)| (len as usize, stride as isize);
    let mut axes: Vec<_> = tensor.shape().iter().zip(&*strides).map(axis).collect();
    let dtype = dtype_name(tensor.dtype());
    let bits = usize::from(tensor.dtype().bits) * usize::from(tensor.dtype().lanes);

    let own =
        sole_scalar(of).filter(|&(_, filled)| filled == bytes).map(|(name, _)| dtype_of(name));
    match (of, own) {
        (Type::Scalar { .. }, Some(own)) if dtype == own => {}
        (Type::Scalar { .. }, Some(own)) => {
            return place.wrong_type(format!("must hold {own}, not {dtype}"));
        }
        (Type::Opaque, _) if bits == 8 * bytes => {}
        (_, own) if dtype == "uint8" || own.as_ref() == Some(&dtype) => {
            join_last_axis(place, &mut axes, 8 * bytes / bits)?;
        }
        (_, own) => {
            let choice = own.map_or("uint8".into(), |own| format!("{own} or uint8"));
            return place.wrong_type(format!(
                "has elements of {bytes} bytes, so it must hold {choice} with an element along the last axis, not {dtype}"
            ));
        }
    }
    let origin = tensor.data_ptr().expose_provenance().wrapping_add(tensor.byte_offset() as usize);
    Array::new(origin, bytes, &axes).or_else(|why| place.invalid(format!("does not fit: {why}")))
}

/// Makes one element of every `parts` numbers along the last axis.
fn join_last_axis(place: Place<'_>, axes: &mut Vec<(usize, isize)>, parts: usize) -> Result<()> {
    let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
    let Some((_, step)) = axes.pop().filter(|&(len, _)| len == parts) else {
        return place.invalid(format!(
            "needs a last axis of {parts}, for the parts of an element, but its shape is {shape:?}"
        ));
    };
    let is_whole = |&(len, stride): &(usize, isize)| len == 1 || stride % parts as isize == 0;
    if !shape.contains(&0) && !((parts == 1 || step == 1) && axes.iter().all(is_whole)) {
        return place.invalid(format!(
            "needs a contiguous last axis, and other strides that are multiples of {parts}, not {strides:?}"
        ));
    }
    axes.iter_mut().for_each(|(_, stride)| *stride /= parts as isize);
    Ok(())
}
