//! Streams .npy files to and from a device, so that the host never holds a second copy.

use crate::progress;
use anyhow::{Context, Result, anyhow, bail};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriterBuilder};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tilefold::element::{Element, bf16, f16};
use tilefold::{Buffer, Device, Tensor};

/// Elements in each copy.
const PART: usize = 1 << 18;

/// An array on a device.
pub struct Array<T> {
    pub buffer: Buffer<T>,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
}

impl<T: Element> Array<T> {
    pub fn tensor(&self) -> Result<Tensor<'_, T>> {
        let tensor = self.buffer.tensor(&self.shape)?;
        if !self.fortran_order {
            return Ok(tensor);
        }
        let strides: Vec<usize> =
            (0..self.shape.len()).map(|axis| self.shape[..axis].iter().product()).collect();
        Ok(tensor.strided(0, &self.shape, &strides)?)
    }
}

pub struct Input {
    file: NpyFile<BufReader<File>>,
    /// Such as `f32`.
    pub element: String,
}

/// The element's name in Rust and its bytes, or else NumPy's name for the type. Its short codes would
/// mislead, since they count bytes: a long double is `<f16`.
fn element_of(dtype: &DType) -> Result<(String, u64), String> {
    let DType::Plain(plain) = dtype else { return Err(dtype.descr()) };
    let (size, bits) = (plain.size_field(), plain.size_field().saturating_mul(8));
    Err(match (plain.type_char(), size) {
        (TypeChar::Float, 2 | 4 | 8) => return Ok((format!("f{bits}"), size)),
        (TypeChar::Int, 4 | 8) => return Ok((format!("i{bits}"), size)),
        (TypeChar::Float, _) => format!("float{bits} (long double)"),
        (TypeChar::Int, _) => format!("int{bits}"),
        (TypeChar::Uint, _) => format!("uint{bits}"),
        (TypeChar::Complex, _) => format!("complex{bits}"),
        (TypeChar::Bool, _) => "bool".to_owned(),
        _ => plain.to_string(),
    })
}

impl Input {
    pub fn open(path: &Path) -> Result<Input> {
        let mut reader = BufReader::new(File::open(path)?);
        if reader.fill_buf()?.starts_with(b"PK") {
            bail!(
                "it is an .npz or other zip archive; take one array out with `unzip`, or with `numpy.save(\"x.npy\", numpy.load(FILE)[NAME])`"
            );
        }
        let header = npyz::NpyHeader::from_reader(&mut reader)
            .context("it has no whole .npy header that this program supports")?;
        let (element, size) = element_of(&header.dtype()).map_err(|name| {
            anyhow!(
                "its dtype {name} is unsupported; use `astype` to make it float16, float32, float64, int32 or int64"
            )
        })?;
        let needed = header
            .shape()
            .iter()
            .try_fold(size, |bytes, &len| bytes.checked_mul(len))
            .context("its shape overflows a size")?;
        let metadata = reader.get_ref().metadata()?;
        if metadata.is_file() {
            let held = metadata.len() - reader.stream_position()?;
            if held < needed {
                bail!(
                    "it is truncated: the shape {:?} needs {needed} bytes of data, and it has {held}",
                    header.shape()
                );
            }
        }
        Ok(Input { file: NpyFile::with_header(header, reader), element })
    }

    /// The array, with each element rounded to `T`.
    pub fn load<T: Element>(self, device: &Device) -> Result<Array<T>> {
        match self.element.as_str() {
            "f16" => self.load_from::<f16, T>(device),
            "f32" => self.load_from::<f32, T>(device),
            "f64" => self.load_from::<f64, T>(device),
            "i32" => self.load_from::<i32, T>(device),
            _ => self.load_from::<i64, T>(device),
        }
    }

    fn load_from<S: Element + Deserialize, T: Element>(self, device: &Device) -> Result<Array<T>> {
        let shape: Vec<usize> = self.file.shape().iter().map(|&len| len as usize).collect();
        let (fortran_order, mut buffer) =
            (self.file.order() == Order::Fortran, device.zeros(shape.iter().product())?);
        let (mut values, len, done) = (self.file.data::<S>()?, buffer.len(), AtomicU64::new(0));
        progress::watch(
            "reading",
            len as u64,
            || done.load(Relaxed),
            || {
                (0..len).step_by(PART).try_for_each(|first| {
                    let part = values
                        .by_ref()
                        .take(PART)
                        .map(|value| value.map(S::cast))
                        .collect::<std::io::Result<Vec<T>>>()
                        .context("the data is truncated")?;
                    done.store(first as u64, Relaxed);
                    anyhow::Ok(buffer.write(first, &part)?)
                })
            },
        )?;
        Ok(Array { buffer, shape, fortran_order })
    }
}

/// An element with the type that a file holds it in. NumPy has no `bf16`, and an `f32` holds any.
pub trait Saved: Element {
    type As: Element + AutoSerialize;
}

macro_rules! saved {
    ($($type:ty => $file:ty),*) => {$(impl Saved for $type { type As = $file; })*};
}

saved!(bf16 => f32, f16 => f16, f32 => f32, f64 => f64, i32 => i32, i64 => i64);

pub fn save<T: Saved>(file: &mut dyn Write, array: &Array<T>) -> Result<()> {
    let shape: Vec<u64> = array.shape.iter().map(|&len| len as u64).collect();
    let mut writer = npyz::WriteOptions::new()
        .default_dtype()
        .shape(&shape)
        .writer(BufWriter::new(file))
        .begin_nd()?;
    for first in (0..array.buffer.len()).step_by(PART) {
        let mut part = vec![T::default(); PART.min(array.buffer.len() - first)];
        array.buffer.read(first, &mut part)?;
        writer.extend(part.into_iter().map(T::cast::<T::As>))?;
    }
    Ok(writer.finish()?)
}
