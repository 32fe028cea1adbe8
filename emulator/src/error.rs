//! Why an image does not load, or a launch does not finish.

use std::fmt;

/// A failure to load an image or to run a kernel.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The image is truncated or damaged, is of another kind, or lacks the kernel.
    #[error("{0}")]
    Image(String),
    /// LLVM's disassembler is missing, or failed.
    #[error("{0}")]
    Disassembler(String),
    /// The kernel has an instruction, a modifier or a mode that the emulator does not know.
    #[error("kernel `{kernel}`: cannot emulate {what}: {why}")]
    #[non_exhaustive]
    Unknown {
        /// The kernel's name.
        kernel: String,
        /// The instruction and its place.
        what: String,
        /// The part that is not known.
        why: String,
    },
    /// The grid, the block, the shared memory or the arguments do not fit the kernel.
    #[error("{0}")]
    Launch(String),
    /// A buffer of this many bytes could not be allocated.
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(usize),
    /// The kernel did something wrong. Its outputs may be partly written.
    #[error("kernel `{}`: {}", .0.kernel, .0)]
    Fault(Box<Report>),
}

/// The kinds of fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// An access lies outside the memory that the kernel was given, or writes what is read-only.
    OutOfBounds,
    /// An address is not a multiple of what its instruction needs.
    Misaligned,
    /// An address, a branch or a result depends on a register that nothing wrote.
    UnwrittenRegister,
    /// The same for shared memory.
    UnwrittenShared,
    /// Two threads touch one byte of shared memory, one of them writing, and nothing orders them.
    Race,
    /// Only some threads of a block, or of a cluster, reach its barrier.
    DivergentBarrier,
    /// The mask of a shuffle, vote or reduction does not match the lanes that run it.
    ShuffleMask,
    /// An AMD instruction touches the register of a load that has not been waited for.
    MissingWait,
    /// A block ran more instructions than [`Settings::step_limit`](crate::Settings::step_limit).
    StepLimit,
    /// The kernel ran a trap instruction, or did what its instruction leaves undefined.
    Trap,
    /// An access to the shared memory of another block of the cluster, which may not have started or
    /// may have exited.
    AbsentBlock,
    /// Two threads touch one byte of global memory, one of them writing, and nothing orders them. See
    /// [`GlobalRaces`](crate::GlobalRaces).
    GlobalRace,
    /// A read of global memory that nothing wrote. Only tilefold's devices have such memory.
    UnwrittenGlobal,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Fault::OutOfBounds => "access out of bounds",
            Fault::Misaligned => "misaligned access",
            Fault::UnwrittenRegister => "use of an unwritten register",
            Fault::UnwrittenShared => "read of unwritten shared memory",
            Fault::Race => "race on shared memory",
            Fault::DivergentBarrier => "divergent barrier",
            Fault::ShuffleMask => "wrong shuffle mask",
            Fault::MissingWait => "use of a load before its wait",
            Fault::StepLimit => "step limit exceeded",
            Fault::Trap => "trap",
            Fault::AbsentBlock => "access to the shared memory of a block that is not running",
            Fault::GlobalRace => "race on global memory",
            Fault::UnwrittenGlobal => "read of unwritten global memory",
        })
    }
}

/// A thread that has a part in a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Party {
    /// Its number in the block.
    pub thread: usize,
    /// What it does, in words.
    pub action: String,
    /// The instruction, with its line of PTX or its address. A thread that has exited has none.
    pub instruction: Option<String>,
}

/// A fault in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The kernel's name.
    pub kernel: String,
    /// Its kind.
    pub fault: Fault,
    /// The block's x, y and z.
    pub block: [u32; 3],
    /// The thread at fault, and then any other that has a part.
    pub parties: Vec<Party>,
    /// The global address, or the byte offset in shared or private memory.
    pub address: Option<u64>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.fault)?;
        if let Some(address) = self.address {
            write!(f, " at {address:#x}")?;
        }
        match self.block {
            [x, 0, 0] => write!(f, " in block {x}")?,
            block => write!(f, " in block {block:?}")?,
        }
        for Party { thread, action, instruction } in &self.parties {
            write!(f, "\n  thread {thread} {action}")?;
            if let Some(instruction) = instruction {
                write!(f, " in {instruction}")?;
            }
        }
        Ok(())
    }
}

/// A report that knows its instructions by number, and does not know its kernel or block yet.
pub(crate) struct Finding {
    pub fault: Fault,
    pub address: Option<u64>,
    pub parties: Vec<(usize, String, Option<usize>)>,
}

pub(crate) type Checked<T = ()> = Result<T, Box<Finding>>;

impl Finding {
    #[cold]
    pub fn new(fault: Fault, address: Option<u64>) -> Box<Finding> {
        Box::new(Finding { fault, address, parties: Vec::new() })
    }

    pub fn by(
        mut self: Box<Self>,
        thread: usize,
        action: impl Into<String>,
        instruction: impl Into<Option<usize>>,
    ) -> Box<Finding> {
        self.parties.push((thread, action.into(), instruction.into()));
        self
    }
}

/// The result of decoding. The error says what is not known.
pub(crate) type Decoded<T = ()> = Result<T, String>;
