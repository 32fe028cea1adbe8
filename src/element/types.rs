//! What a value is made of, so that a program in another language can check and lay out one.

/// The numbers in a value, and where they lie among the bytes of its words.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "only `__private` shows it")]
pub enum Type {
    /// Only its size is known.
    Opaque,
    /// An element or a `usize`, by its name in Rust.
    Scalar { name: &'static str, bytes: usize },
    /// Its items start `stride` bytes apart.
    Array { item: &'static Type, len: usize, stride: usize },
    /// A struct, or a tuple, whose members are named by number.
    Struct(&'static [Member]),
}

/// A field of a struct or a tuple.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// As in Rust.
    pub name: &'static str,
    /// In bytes.
    pub offset: usize,
    /// Its type.
    pub of: Type,
}

/// Members that each take so many whole words, one after another.
pub const fn in_words<const N: usize>(parts: [(&'static str, Type, usize); N]) -> [Member; N] {
    let mut members = [Member { name: "", offset: 0, of: Type::Opaque }; N];
    let (mut place, mut offset) = (0, 0);
    while place < N {
        let (name, of, words) = parts[place];
        members[place] = Member { name, offset, of };
        (place, offset) = (place + 1, offset + 4 * words);
    }
    members
}
