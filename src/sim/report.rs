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
    /// A block is still running after the limit of steps, or waits for a block that cannot run.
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
    /// A warning: two threads touch one byte of global memory, one of them writing, and nothing orders
    /// them.
    GlobalRace,
    /// A warning: so do two launches on different devices, and the host has not waited for the first.
    StreamRace,
    /// A warning: a thread reads a part of an [`uninit`](crate::Device::uninit) buffer that nothing has
    /// written.
    UnwrittenGlobalRead,
    /// A warning: a launch loads tiles from a view, and never touches a part of it.
    UnreadElement,
}

impl Fault {
    /// Whether it is a fault of whole launches, and not of threads.
    fn is_of_launches(self) -> bool {
        matches!(self, Fault::StreamRace | Fault::UnreadElement)
    }
}

/// A thread that has a part in a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Party {
    /// Its number in the block, or zero in a fault of whole launches.
    pub thread: usize,
    /// What it does, in words. The emulator also names the instruction.
    pub action: String,
    /// The kernel's line where it does so. A thread that has returned or panicked has none. On the
    /// emulator only a race in global memory or a read of it can have one.
    pub location: Option<&'static Location<'static>>,
}

/// A fault in a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Its kind.
    pub fault: Fault,
    /// The block's x, y and z, or zeros in a fault of whole launches.
    pub block: [usize; 3],
    /// The thread at fault, and for a race or a divergence also the other one.
    pub parties: Vec<Party>,
    /// The global address, or the byte offset in the block's shared memory.
    pub address: Option<usize>,
    /// The parameter and the place in it that a global address stands for, as in `y[2, 5]`.
    pub element: Option<String>,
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
            Fault::GlobalRace => "race on global memory",
            Fault::StreamRace => "race between streams",
            Fault::UnwrittenGlobalRead => "read of unwritten global memory",
            Fault::UnreadElement => "part of a view is never read, starting",
        })?;
        if let Some(element) = &self.element {
            write!(f, " at `{element}`")?;
        } else if let Some(address) = self.address {
            write!(f, " at {address:#x}")?;
        }
        match self.block {
            _ if self.fault.is_of_launches() => {}
            [x, 0, 0] => write!(f, " in block {x}")?,
            block => write!(f, " in block {block:?}")?,
        }
        for Party { thread, action, location } in &self.parties {
            match self.fault.is_of_launches() {
                true => write!(f, "\n  {action}")?,
                false => write!(f, "\n  thread {thread} {action}")?,
            }
            if let Some(location) = location {
                write!(f, " at {location}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Report {}

/// A place in a kernel's source.
pub(crate) type Site = &'static Location<'static>;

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
        let Finding { fault, parties, address, .. } = self;
        Box::new(Report { fault, block, parties, address, element: None })
    }
}
