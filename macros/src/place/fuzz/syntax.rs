//! The kernels that the fuzzer writes, as trees.
//!
//! Each thread keeps one number, `acc`. Every read of shared memory is mixed into it and every write
//! comes from it, so an access in the wrong order shows in the result.

/// Two warps, so that a reduction over the block has a barrier and one over a warp has none.
pub const THREADS: usize = 64;
/// The length of each of the two buffers.
pub const WORDS: usize = 192;

/// A kernel and its helpers. The kernel is last, and each calls only those before it.
pub struct Program {
    pub functions: Vec<Function>,
}

pub struct Function {
    pub gives: Gives,
    pub body: Vec<Statement>,
    pub result: Value,
    /// The number of its variables. The first two are its parameters.
    pub slots: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Gives {
    Unit,
    Option,
    Number,
}

/// A variable, which holds a number below `THREADS`. One that hides another has the same `name`.
#[derive(Clone, Copy)]
pub struct Variable {
    pub slot: usize,
    pub name: usize,
}

/// The first or the second buffer of a function, or an overlay of `u16` on it.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub number: usize,
    pub is_overlay: bool,
}

#[derive(Clone)]
pub enum Value {
    Constant(usize),
    Thread,
    Variable(Variable),
    /// `acc`, modulo `THREADS`.
    Acc,
    /// An element of the read-only view.
    Input(Box<Value>),
    /// An element of shared memory, modulo `THREADS`.
    Element(Buffer, Box<Value>),
    /// The value, through a function that the pass knows nothing of.
    Hidden(Box<Value>),
    /// With one of `+`, `-`, `*`, `/`, `%` and `^`.
    Binary(Box<Value>, char, Box<Value>),
}

#[derive(Clone)]
pub enum Condition {
    Less(Value, Value),
    Equal(Value, Value),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

/// How a statement is written. It means the same each way.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Plain,
    /// With `let else`, `ref mut`, `match`, `#[cfg]` or a function pointer, whichever applies.
    Other,
    /// Through a `macro_rules!` of the module.
    NearMacro,
    /// Through one that the pass cannot see.
    FarMacro,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    For,
    While,
    Loop,
    BlockStride,
    /// A labelled block, which runs once.
    Block,
    StaticFor,
    ForEach,
    /// A function that passes a barrier before each call of its closure.
    AfterBarriers,
}

impl Repeat {
    pub fn is_closure(self) -> bool {
        matches!(self, Repeat::StaticFor | Repeat::ForEach | Repeat::AfterBarriers)
    }
}

/// A target is a place in the list of the function and the repeats around the exit.
#[derive(Clone)]
pub enum Exit {
    Break(usize),
    Continue(usize),
    /// From a closure, or from the function with a value of what it gives.
    Return(usize, Gives, Value),
}

/// Each gives the sum of `acc` modulo 4.
#[derive(Clone)]
pub enum Reduction {
    Block,
    Tile,
    Stages,
    /// Over each warp, so that the two results may differ.
    Warp,
    /// With an `init`, which may differ between threads.
    From(Value),
    /// Of an element instead of `acc`, which a closure reads.
    Lazy(Buffer, Value),
}

pub enum Statement {
    Read(Buffer, Value),
    Write(Buffer, Value),
    Update(Buffer, Value),
    Copy {
        to: (Buffer, Value),
        from: (Buffer, Value),
    },
    Fill(Buffer, Value),
    /// Of a tile with element `t` in thread `t`.
    Store(Buffer),
    Load(Buffer),
    /// Reads the elements at an index and the next, in an iterator.
    Fold(Buffer, Value),
    /// Gives a function both the buffer and a closure that reads it. That passes a barrier, loads the
    /// tile and calls the closure.
    Lend(Buffer, Value),
    /// Keeps a closure that reads an element, passes a barrier, and then calls it.
    Keep(Buffer),
    Barrier,
    Let {
        variable: Variable,
        is_mutable: bool,
        value: Value,
        spelling: Spelling,
    },
    Assign(Variable, Value, Spelling),
    /// Gives a variable to a macro that the pass cannot see, and which does nothing.
    Mention(Variable),
    Reduce(Variable, Reduction),
    /// `all_reduce_if`, whose closure writes its result.
    ReduceIf(Condition, Buffer, Value),
    If(Condition, Vec<Statement>, Vec<Statement>, Spelling),
    /// `target` is its place for an [`Exit`].
    Repeat {
        kind: Repeat,
        target: usize,
        counter: Variable,
        count: Value,
        body: Vec<Statement>,
    },
    ExitIf(Condition, Exit, Spelling),
    /// `value.checked_sub(limit)?`
    Try(Value, usize),
    Overlay(usize, Vec<Statement>),
    Call {
        helper: usize,
        swaps: bool,
        arguments: [Value; 2],
        result: Variable,
        spelling: Spelling,
    },
}
