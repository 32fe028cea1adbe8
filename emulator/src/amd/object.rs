//! A code object: its metadata, its kernel descriptors and the memory that it loads.

use crate::memory::IMAGE;
use crate::{Buffer, Error, Region};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSymbol, RelocationFlags, RelocationTarget, SymbolKind, elf,
};
use object::{ObjectSection, ObjectSymbolTable};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

const NT_AMDGPU_METADATA: u32 = 32;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
pub struct KernelMetadata {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub argument_bytes: u16,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub most_threads: usize,
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_block: Option<[u32; 3]>,
    #[serde(rename = ".vgpr_count")]
    vector_registers: Option<u32>,
    #[serde(rename = ".sgpr_count")]
    scalar_registers: Option<u32>,
    #[serde(rename = ".vgpr_spill_count")]
    spilled_registers: Option<u32>,
}

impl KernelMetadata {
    /// How many vector, scalar and spilled vector registers it has.
    pub fn registers(&self) -> [Option<u32>; 3] {
        [self.vector_registers, self.scalar_registers, self.spilled_registers]
    }
}

#[derive(Clone, Deserialize)]
pub struct Argument {
    #[serde(rename = ".offset")]
    offset: u16,
    #[serde(rename = ".size")]
    size: u16,
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

impl Argument {
    pub fn bytes(&self) -> Range<usize> {
        usize::from(self.offset)..usize::from(self.offset) + usize::from(self.size)
    }
}

/// The 64 bytes from which the hardware sets a kernel's waves up.
#[derive(Clone, Copy)]
pub struct Descriptor {
    bytes: [u8; 64],
    /// The address in the file of the kernel's first instruction.
    pub entry: u64,
}

impl Descriptor {
    /// `len` bits from bit `start` on, as the User Guide numbers them.
    pub fn field(&self, start: usize, len: usize) -> u32 {
        (0..len)
            .map(|bit| u32::from(self.bytes[(start + bit) / 8] >> ((start + bit) % 8) & 1) << bit)
            .sum()
    }

    pub fn flag(&self, bit: usize) -> bool {
        self.field(bit, 1) == 1
    }
}

/// The families that differ in more than the names of their instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Cdna2,
    Cdna3,
    Rdna2,
    Rdna3,
    Rdna4,
}

impl Family {
    fn of(target: &str) -> Option<Family> {
        Some(match target {
            "gfx90a" => Family::Cdna2,
            "gfx942" | "gfx950" | "gfx9-4-generic" => Family::Cdna3,
            _ if target.starts_with("gfx103") || target == "gfx10-3-generic" => Family::Rdna2,
            _ if target.starts_with("gfx11") => Family::Rdna3,
            "gfx1200" | "gfx1201" | "gfx12-generic" => Family::Rdna4,
            _ => return None,
        })
    }

    pub fn is_rdna(self) -> bool {
        self >= Family::Rdna2
    }
}

pub struct CodeObject {
    pub bytes: Vec<u8>,
    pub objdump: PathBuf,
    /// Such as `gfx942`.
    pub target: String,
    pub family: Family,
    pub kernels: BTreeMap<String, (KernelMetadata, Descriptor)>,
    /// Every function's symbol and addresses, kernels too.
    pub functions: Vec<(String, Range<u64>)>,
    /// What it loads. Its variables keep their values from launch to launch.
    pub data: Vec<Region>,
}

type Read<T> = Result<T, Box<dyn std::error::Error>>;
type Elf<'a> = ElfFile64<'a, LittleEndian>;

impl CodeObject {
    pub fn read(bytes: &[u8], objdump: &Path) -> Result<CodeObject, Error> {
        let damaged = |why| Error::Image(format!("the code object is truncated or damaged: {why}"));
        let file = Elf::parse(bytes).map_err(|error| damaged(error.into()))?;
        let header = file.elf_header();
        let refusal = match header.e_machine(LittleEndian) {
            elf::EM_AMDGPU if header.e_type(LittleEndian) == elf::ET_DYN => None,
            elf::EM_AMDGPU => Some("it is not linked; `ld.lld -shared` does that".to_owned()),
            elf::EM_CUDA => Some("it is a cubin; give its PTX".to_owned()),
            _ => Some(format!("it is an ELF file for {:?}", file.architecture())),
        };
        if let Some(why) = refusal {
            return Err(Error::Image(format!("the image is not an AMD code object: {why}")));
        }
        let metadata = metadata(&file).map_err(damaged)?;
        // As in `amdgcn-amd-amdhsa--gfx90a:xnack-`.
        let processor =
            metadata.target.find("gfx").and_then(|at| metadata.target[at..].split(':').next());
        let target = processor.unwrap_or_default().to_owned();
        let family = Family::of(&target).ok_or_else(|| {
            Error::Image(format!(
                "the image is for {target}, and only CDNA 2 to 4 and RDNA 2 to 4 are known"
            ))
        })?;
        let described = |kernel: KernelMetadata| {
            let descriptor = descriptor(&file, &kernel.symbol)?;
            Ok((kernel.name.clone(), (kernel, descriptor)))
        };
        let functions =
            file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).map(|symbol| {
                Ok((
                    symbol.name()?.to_owned(),
                    symbol.address()..symbol.address().saturating_add(symbol.size()),
                ))
            });
        Ok(CodeObject {
            bytes: bytes.to_vec(),
            objdump: objdump.to_owned(),
            target,
            family,
            kernels: metadata
                .kernels
                .into_iter()
                .map(described)
                .collect::<Read<_>>()
                .map_err(damaged)?,
            functions: functions.collect::<Read<_>>().map_err(damaged)?,
            data: load(&file).map_err(damaged)?,
        })
    }

    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.kernels.keys().map(String::as_str)
    }

    /// Whether it is for `gpu`, or for the generic target that LLVM's User Guide lists `gpu` under.
    pub fn runs_on(&self, gpu: &str) -> bool {
        let generic = match gpu.strip_prefix("gfx").and_then(|number| number.parse().ok()) {
            Some(942 | 950) => "gfx9-4-generic",
            Some(1030..=1036) => "gfx10-3-generic",
            Some(1100..=1103 | 1150..=1153) => "gfx11-generic",
            Some(1200 | 1201) => "gfx12-generic",
            _ => gpu,
        };
        self.target == gpu || self.target == generic
    }

    /// The LDS of a workgroup.
    pub fn most_shared_bytes(&self) -> usize {
        1024 * if self.target == "gfx950" { 160 } else { 64 }
    }
}

fn metadata(file: &Elf<'_>) -> Read<Metadata> {
    for header in file.elf_program_headers() {
        for note in header.notes(LittleEndian, file.data())?.into_iter().flatten() {
            let note = note?;
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian) == NT_AMDGPU_METADATA {
                return Ok(rmp_serde::from_slice(note.desc())?);
            }
        }
    }
    Err("it has no metadata of version 4 or later".into())
}

fn descriptor(file: &Elf<'_>, name: &str) -> Read<Descriptor> {
    let missing = || format!("it lacks the descriptor `{name}`");
    let symbol =
        file.dynamic_symbols().find(|symbol| symbol.name() == Ok(name)).ok_or_else(missing)?;
    let section = file.section_by_index(symbol.section_index().ok_or_else(missing)?)?;
    let bytes: [u8; 64] =
        section.data_range(symbol.address(), 64)?.ok_or_else(missing)?.try_into()?;
    let entry = symbol.address().wrapping_add_signed(i64::from_le_bytes(bytes[16..24].try_into()?));
    Ok(Descriptor { bytes, entry })
}

/// Maps the segments at [`IMAGE`], and relocates them.
fn load(file: &Elf<'_>) -> Read<Vec<Region>> {
    let mut regions = Vec::new();
    for header in file
        .elf_program_headers()
        .iter()
        .filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD)
    {
        let bytes =
            header.data(LittleEndian, file.data()).map_err(|()| "a segment lies past its end")?;
        let [start, len] =
            [header.p_vaddr(LittleEndian), header.p_memsz(LittleEndian)].map(u32::try_from);
        let buffer = Buffer::zeroed_at(IMAGE + u64::from(start?), bytes.len().max(len? as usize))?;
        buffer.write(0, bytes);
        regions
            .push(buffer.region(0..buffer.size(), header.p_flags(LittleEndian) & elf::PF_W != 0));
    }
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let base = match (relocation.flags(), relocation.target(), file.dynamic_symbol_table()) {
            (RelocationFlags::Elf { r_type: R_AMDGPU_RELATIVE64 }, ..) => 0,
            (
                RelocationFlags::Elf { r_type: R_AMDGPU_ABS64 },
                RelocationTarget::Symbol(index),
                Some(table),
            ) => table.symbol_by_index(index)?.address(),
            (other, ..) => return Err(format!("the relocation {other:?} is not known").into()),
        };
        let mut places = regions
            .iter()
            .filter_map(|region| Some((region, region.find(IMAGE.wrapping_add(address), 8)?)));
        let (region, offset) = places.next().ok_or("a relocation lies outside it")?;
        region.buffer.write(
            offset,
            &IMAGE.wrapping_add(base).wrapping_add_signed(relocation.addend()).to_le_bytes(),
        );
    }
    Ok(regions)
}
