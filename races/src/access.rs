//! What an instruction does, in the terms that the PTX and AMDGPU memory models share.

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    /// A plain load.
    Read,
    /// A plain store.
    Write,
    /// A store on a target that has one instruction for plain and atomic ones. It races with no atomic.
    WriteOfEitherKind,
    /// An atomic load.
    AtomicRead,
    /// An atomic store.
    AtomicWrite,
    /// An atomic load and store in one. It hands on what earlier writers have released.
    Update,
}

impl Verb {
    /// The accesses that it is remembered among.
    pub fn class(self) -> Class {
        match self {
            Verb::Read => Class::Read,
            Verb::Write | Verb::WriteOfEitherKind => Class::Write,
            Verb::AtomicRead => Class::AtomicRead,
            Verb::AtomicWrite | Verb::Update => Class::AtomicWrite,
        }
    }

    pub(crate) fn reads(self) -> bool {
        matches!(self, Verb::Read | Verb::AtomicRead | Verb::Update)
    }
}

/// The kinds of access that differ in what they race with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Races with writes of both kinds.
    Read,
    /// Races with plain writes.
    AtomicRead,
    /// Races with plain reads and writes.
    AtomicWrite,
    /// Races with everything.
    Write,
}

impl Class {
    pub(crate) const ALL: [Class; 4] =
        [Class::Read, Class::AtomicRead, Class::AtomicWrite, Class::Write];

    /// Whether it may change memory.
    pub fn writes(self) -> bool {
        matches!(self, Class::Write | Class::AtomicWrite)
    }

    pub(crate) fn is_atomic(self) -> bool {
        matches!(self, Class::AtomicRead | Class::AtomicWrite)
    }

    pub(crate) fn conflicts_with(self, other: Class) -> bool {
        (self.writes() || other.writes()) && !(self.is_atomic() && other.is_atomic())
    }

    /// What a thread does to an element, for a report.
    pub fn action(self) -> &'static str {
        match self {
            Class::Read => "reads it",
            Class::AtomicRead => "reads it atomically",
            Class::AtomicWrite => "changes it atomically",
            Class::Write => "writes it",
        }
    }
}

/// The threads that a fence or an atomic can synchronise with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// Those of the block or the cluster.
    Near,
    /// All.
    #[default]
    Device,
}

/// How a fence or an atomic orders other accesses. The default is relaxed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ordering {
    /// Later accesses come after what the writers of the values read have released.
    pub acquires: bool,
    /// Earlier accesses go with the values written.
    pub releases: bool,
    /// How far that holds.
    pub scope: Scope,
}

/// One instruction's access, by each of its threads.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// Any number that tells the caller which line or instruction it is.
    pub site: usize,
    /// What it does.
    pub verb: Verb,
    /// To how many bytes.
    pub bytes: usize,
    /// What else it orders.
    pub ordering: Ordering,
    /// A read whose value may go unused. It counts as a read, but races with no thread.
    pub may_be_dropped: bool,
}
