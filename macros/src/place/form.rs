//! What is known of a value at compile time: whether all threads agree on it, and, for an index,
//! how it depends on the thread.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Larger factors could wrap in 32 bits, and two threads then share an index.
const MAX_FACTOR: i64 = 1 << 20;

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// An unknown in a sum. All but `Thread` and `Stride` are the same in every thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    /// The thread's id, xor a constant.
    Thread(i64),
    /// A multiple of the block size that differs between threads, from `block_stride`.
    Stride(u64),
    /// The block size.
    Threads,
    /// Some multiple of the block size.
    Multiple(u64),
    /// One value for the whole run of the kernel.
    Fixed(u64),
    /// A loop's counter, from zero to below `end`.
    Counter { id: u64, end: i64 },
    /// A value that may be another the next time this line runs.
    Changing(u64),
    /// One that changes in a loop which threads run at their own pace.
    Drifting(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sum {
    terms: BTreeMap<Symbol, i64>,
    constant: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    /// Not worked out yet: the result of a function that is still to be walked.
    #[default]
    Pending,
    Sum(Sum),
    /// Some value that all threads agree on, from another function.
    Uniform,
    /// A reduction between two stages, whose operator and `init` all threads agree on.
    Partial,
    Varying,
}

impl From<Symbol> for Form {
    fn from(symbol: Symbol) -> Form {
        Form::Sum(Sum { terms: [(symbol, 1)].into(), constant: 0 })
    }
}

impl From<i64> for Form {
    fn from(constant: i64) -> Form {
        Form::Sum(Sum { terms: BTreeMap::new(), constant })
    }
}

impl Form {
    pub fn is_uniform(&self) -> bool {
        match self {
            Form::Sum(sum) => !sum
                .terms
                .keys()
                .any(|symbol| matches!(symbol, Symbol::Thread(_) | Symbol::Stride(_))),
            Form::Pending | Form::Uniform => true,
            Form::Partial | Form::Varying => false,
        }
    }

    pub fn sum(&self) -> Option<&Sum> {
        if let Form::Sum(sum) = self { Some(sum) } else { None }
    }

    pub fn constant(&self) -> Option<i64> {
        self.sum().filter(|sum| sum.terms.is_empty()).map(|sum| sum.constant)
    }

    /// Whether it is exactly the thread's id.
    pub fn is_thread(&self) -> bool {
        *self == Symbol::Thread(0).into()
    }

    /// What still holds of it in another function.
    fn exported(&self) -> Form {
        let keeps = |symbol: &Symbol| {
            matches!(symbol, Symbol::Thread(_) | Symbol::Threads | Symbol::Fixed(_))
        };
        match self {
            Form::Sum(sum) if !sum.terms.keys().all(keeps) => {
                if self.is_uniform() {
                    Form::Uniform
                } else {
                    Form::Varying
                }
            }
            other => other.clone(),
        }
    }

    /// Widens `self` to cover `other`, which is from another function, too.
    pub fn cover(&mut self, other: &Form) {
        let other = other.exported();
        if *self == Form::Pending {
            *self = other;
        } else if *self != other && other != Form::Pending {
            *self =
                if self.is_uniform() && other.is_uniform() { Form::Uniform } else { Form::Varying };
        }
    }
}

impl Sum {
    /// `self + factor * other`.
    pub fn plus(&self, factor: i64, other: &Sum) -> Option<Sum> {
        let mut sum = self.clone();
        sum.constant = sum.constant.checked_add(factor.checked_mul(other.constant)?)?;
        for (&symbol, &times) in &other.terms {
            let total = sum.terms.entry(symbol).or_default();
            *total = total
                .checked_add(factor.checked_mul(times)?)
                .filter(|total| total.unsigned_abs() <= MAX_FACTOR as u64)?;
        }
        sum.terms.retain(|_, times| *times != 0);
        Some(sum)
    }

    /// Whether it is a multiple of the block size, which is `threads` if that is a literal.
    pub fn is_multiple_of_block(&self, threads: Option<i64>) -> bool {
        let divisible =
            |number: i64| number == 0 || threads.is_some_and(|threads| number % threads == 0);
        let term = |(symbol, &times): (&Symbol, &i64)| {
            matches!(symbol, Symbol::Threads | Symbol::Multiple(_) | Symbol::Stride(_))
                || divisible(times)
        };
        divisible(self.constant) && self.terms.iter().all(term)
    }

    /// Whether it is the same whenever any thread works it out within one pass of uniform code.
    pub fn is_steady(&self) -> bool {
        !self.terms.keys().any(|symbol| {
            matches!(
                symbol,
                Symbol::Drifting(_)
                    | Symbol::Counter { .. }
                    | Symbol::Multiple(_)
                    | Symbol::Stride(_)
            )
        })
    }

    /// Whether it is the same for the whole run of the kernel.
    pub fn is_fixed(&self) -> bool {
        self.terms
            .keys()
            .all(|symbol| matches!(symbol, Symbol::Thread(_) | Symbol::Threads | Symbol::Fixed(_)))
    }

    /// Its one term in the thread's id.
    pub fn thread_term(&self) -> Option<(Symbol, i64)> {
        let mut terms = self.terms.iter().filter(|(symbol, _)| matches!(symbol, Symbol::Thread(_)));
        terms.next().filter(|_| terms.next().is_none()).map(|(&symbol, &times)| (symbol, times))
    }

    /// As an index: a sum that stands for all indices which give each element to the same thread as
    /// this one does, if this one never gives an element to two threads.
    ///
    /// `t + 256 * k` in a block of 256 becomes `t`, and `4 * t + k` for `k` below 4 becomes `4 * t`.
    pub fn ownership(&self, threads: Option<i64>) -> Option<Sum> {
        let (thread, factor) = self.thread_term()?;
        let mut owned = self.clone();
        if factor.abs() == 1 && thread == Symbol::Thread(0) {
            let alone =
                |symbol: Symbol, times: i64| Sum { terms: [(symbol, times)].into(), constant: 0 };
            owned.terms.retain(|&symbol, &mut times| {
                symbol == thread || !alone(symbol, times).is_multiple_of_block(threads)
            });
            owned.constant =
                threads.map_or(self.constant, |threads| self.constant.rem_euclid(threads));
        } else if factor > 1 {
            let mut highest = self.constant.rem_euclid(factor);
            owned.constant -= highest;
            owned.terms.retain(|symbol, &mut times| match symbol {
                Symbol::Counter { end, .. } if times > 0 => {
                    highest = highest.saturating_add(times.saturating_mul(end - 1));
                    false
                }
                _ => true,
            });
            if highest >= factor {
                return None;
            }
        }
        owned.is_steady().then_some(owned)
    }
}
