//! What the simulator says about a wrong kernel.

use std::fmt;
use std::panic::Location;

/// The kinds of fault that the simulator and the emulator find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Two threads touch one byte of shared memory, one of them writing, with no barrier between.
    Race,
    /// A thread reads shared memory that no thread of its block has written.
    UnwrittenRead,
    /// An index or an address lies outside its buffer.
    OutOfBounds,
    /// An address is not a multiple of the size of the access.
    Misaligned,
    /// A thread uses a value shuffled from a lane that did not take part.
    AbsentLane,
    /// Only some of the threads that a barrier or a collective needs reach it.
    Divergence,
    /// A distribution needs another number of threads than the block has.
    BlockSize,
    /// The kernel panicked, which in an image is a trap.
    Panic,
    /// An image uses a register that nothing wrote.
    UnwrittenRegister,
    /// An AMD image uses a load's result before it has waited for it.
    MissingWait,
    /// A block is still running after the emulator's limit of instructions.
    StepLimit,
    /// A thread touches the shared memory of another block of its cluster, which may not have started
    /// or may have ended.
    AbsentBlock,
    /// A warning: a `zip` with a ragged tile erases what came from other tiles of the same view.
    ErasedByMask,
    /// A warning: a view holds a [`value!`](crate::value) struct whose fields are padded to words.
    PaddedStruct,
    /// A warning: a single `[index]` on a matrix, which means another element when there is one row.
    AmbiguousIndex,
}

/// A thread that has a part in a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Party {
    /// Its number in the block.
    pub thread: usize,
    /// What it does, in words. The emulator also names the instruction.
    pub action: String,
    /// The kernel's line where it does so. A thread that has returned or panicked has none, nor
    /// has any on the emulator.
    pub location: Option<&'static Location<'static>>,
}

/// A fault in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Its kind.
    pub fault: Fault,
    /// The block's x, y and z.
    pub block: [usize; 3],
    /// The thread at fault, and for a race or a divergence also the other one.
    pub parties: Vec<Party>,
    /// The global address, or the byte offset in the block's shared memory.
    pub address: Option<usize>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.fault {
            Fault::Race => "race on shared memory",
            Fault::UnwrittenRead => "read of unwritten shared memory",
            Fault::OutOfBounds => "access out of bounds",
            Fault::Misaligned => "misaligned access",
            Fault::AbsentLane => "use of a value from an absent lane",
            Fault::Divergence => "only some threads reach a barrier or collective",
            Fault::BlockSize => "wrong block size",
            Fault::Panic => "panic",
            Fault::UnwrittenRegister => "use of an unwritten register",
            Fault::MissingWait => "use of a load before its wait",
            Fault::StepLimit => "step limit exceeded",
            Fault::AbsentBlock => "access to the shared memory of a block that is not running",
            Fault::ErasedByMask => "a mask erases running results",
            Fault::PaddedStruct => "a struct lies otherwise in memory than in Rust",
            Fault::AmbiguousIndex => "an index whose meaning depends on the number of rows",
        })?;
        if let Some(address) = self.address {
            write!(f, " at {address:#x}")?;
        }
        match self.block {
            [x, 0, 0] => write!(f, " in block {x}")?,
            block => write!(f, " in block {block:?}")?,
        }
        for Party { thread, action, location } in &self.parties {
            write!(f, "\n  thread {thread} {action}")?;
            if let Some(location) = location {
                write!(f, " at {location}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Report {}

/// A place in a kernel's source.
pub(super) type Site = &'static Location<'static>;

/// A report that does not know its block yet.
pub(super) struct Finding {
    pub fault: Fault,
    pub parties: Vec<Party>,
    pub address: Option<usize>,
    /// The block's place in its cluster, if it is not the one that is running.
    pub rank: Option<usize>,
}

impl Finding {
    #[cold]
    pub fn new(fault: Fault, address: Option<usize>) -> Box<Self> {
        Box::new(Finding { fault, parties: Vec::new(), address, rank: None })
    }

    pub fn by(
        mut self: Box<Self>,
        thread: usize,
        action: impl Into<String>,
        location: Option<Site>,
    ) -> Box<Self> {
        self.parties.push(Party { thread, action: action.into(), location });
        self
    }

    pub fn at_rank(mut self: Box<Self>, rank: usize) -> Box<Self> {
        self.rank = Some(rank);
        self
    }

    pub fn in_block(self, block: [usize; 3]) -> Box<Report> {
        Box::new(Report { fault: self.fault, block, parties: self.parties, address: self.address })
    }
}
