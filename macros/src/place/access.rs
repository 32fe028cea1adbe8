//! Accesses to elements, whether two of them can meet across threads, and the code that asks for a
//! barrier before them.

use super::form::{Form, Sum, Symbol, hash};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use std::collections::BTreeMap;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, Stmt, parse_quote};

/// The library's keys for no access, for one that may touch any element, and for an atomic write.
const NONE: u64 = 0;
const ANY: u64 = 1;
const ATOMIC: u64 = 4;

/// Names the statements that this pass adds, so that it can take them out again.
const MARKER: &str = "_tilefold_placed";

/// A variable that holds a shared buffer.
#[derive(Clone, PartialEq)]
pub struct Buffer {
    pub name: Ident,
    /// The same for all variables over the same bytes. For a parameter it is the parameter's number.
    pub bytes: u64,
    /// Differs between a buffer and its overlays.
    pub layout: u64,
}

/// What the enclosing conditions say of the threads that get here.
#[derive(Clone, Default, PartialEq)]
pub struct Guard {
    /// `t == only`.
    pub only: Option<Sum>,
    /// `t < below`.
    pub below: Option<Sum>,
}

#[derive(Clone)]
pub struct Access {
    pub buffer: Buffer,
    pub writes: bool,
    /// Then it also `writes`.
    pub is_atomic: bool,
    /// The index, if it is a plain one.
    pub index: Option<Sum>,
    /// The position in an array index of the part that tells the thread, and its ownership.
    pub owner: Option<(Option<usize>, Sum)>,
    pub guard: Guard,
    /// How many loops it is in.
    pub depth: usize,
    /// Set while it belongs to a closure that may still run: see `scope`.
    pub anchor: Option<Ident>,
    pub span: Span,
}

/// Summaries are compared to see whether they have settled, and spans play no part in that.
impl PartialEq for Access {
    fn eq(&self, other: &Access) -> bool {
        (&self.buffer, self.writes, &self.index, &self.owner, &self.guard, self.depth)
            == (&other.buffer, other.writes, &other.index, &other.owner, &other.guard, other.depth)
            && self.is_atomic == other.is_atomic
    }
}

impl Access {
    /// The keys that describe it for the whole run of the kernel, the best first.
    fn keys(&self) -> Vec<u64> {
        let by_index = self.owner.as_ref().filter(|(_, sum)| sum.is_fixed()).map(hash);
        let by_guard =
            self.guard.only.as_ref().filter(|sum| sum.is_fixed()).map(|sum| hash(("only", sum)));
        let by_owner = by_index.into_iter().chain(by_guard).map(|key| key | 2);
        self.is_atomic.then_some(ATOMIC).into_iter().chain(by_owner).collect()
    }

    /// Whether, with no barrier between them, the two can never be one thread's write and another's
    /// access to one element. Both lie in one pass of uniform code.
    fn stays_clear_of(&self, other: &Access) -> bool {
        if self.buffer.bytes != other.buffer.bytes || !(self.writes || other.writes) {
            return true;
        }
        let one_thread = self.guard.only.is_some() && self.guard.only == other.guard.only;
        let own_elements = self.owner.is_some() && self.owner == other.owner;
        one_thread
            || (self.buffer.layout == other.buffer.layout
                && ((self.is_atomic && other.is_atomic)
                    || own_elements
                    || self.lies_below(other)
                    || other.lies_below(self)))
    }

    /// `s[0]` lies below `s[1]`, and under `t < n`, `s[t]` lies below `s[t + n]`.
    fn lies_below(&self, other: &Access) -> bool {
        let gap = || {
            let (low, high) = (self.index.as_ref()?, other.index.as_ref()?);
            let gap = high.plus(-1, low).filter(|_| low.is_steady() && high.is_steady())?;
            if Form::Sum(low.clone()).is_uniform() {
                return Some(Form::Sum(gap).constant()? - 1);
            }
            let (_, factor) = low
                .thread_term()
                .filter(|&(symbol, factor)| symbol == Symbol::Thread(0) && factor > 0)?;
            Form::Sum(gap.plus(-factor, self.guard.below.as_ref()?)?).constant()
        };
        gap().is_some_and(|gap| gap >= 0)
    }
}

/// The later of two accesses that may need a barrier between them, or one that may need one between
/// its own repeats. They are all those of a stretch of code that starts `depth` loops deep.
pub fn clash(accesses: &[Access], depth: usize) -> Option<&Access> {
    accesses.iter().enumerate().find_map(|(place, access)| {
        let rivals = &accesses[..place + usize::from(access.depth > depth)];
        rivals.iter().any(|rival| !rival.stays_clear_of(access)).then_some(access)
    })
}

/// The key that all of `accesses` have.
fn common_key<'a>(accesses: impl Iterator<Item = &'a Access>) -> u64 {
    let mut keys = accesses.map(Access::keys);
    let Some(first) = keys.next() else { return NONE };
    let common = keys
        .fold(first, |common, keys| common.into_iter().filter(|key| keys.contains(key)).collect());
    common.first().copied().unwrap_or(ANY)
}

/// Whether no barrier is needed among `accesses`, however often they repeat and whatever changes.
pub fn never_clash(accesses: &[Access]) -> bool {
    accesses.iter().filter(|access| access.writes).all(|write| {
        let same_bytes =
            || accesses.iter().filter(|access| access.buffer.bytes == write.buffer.bytes);
        same_bytes().all(|access| access.buffer.layout == write.buffer.layout)
            && common_key(same_bytes()) != ANY
    })
}

/// Calls `method` on the hazards of each buffer, with the keys of its reads and of its writes.
fn on_each_buffer(accesses: &[Access], method: TokenStream) -> Vec<TokenStream> {
    let buffers: BTreeMap<String, &Ident> = accesses
        .iter()
        .map(|access| (access.buffer.name.to_string(), &access.buffer.name))
        .collect();
    let call = |name: &Ident| {
        let [read, write] = [false, true].map(|writes| {
            common_key(
                accesses
                    .iter()
                    .filter(|access| access.buffer.name == *name && access.writes == writes),
            )
        });
        quote!(#name.__hazards().#method(#read, #write))
    };
    buffers.into_values().map(call).collect()
}

/// A statement that [`Withdraw`] takes out again. The value of `code` lives to the end of the block.
pub fn marked(code: TokenStream) -> Stmt {
    let marker = Ident::new(MARKER, Span::mixed_site());
    parse_quote!(#[allow(unreachable_code)] let #marker = { #code };)
}

/// The path `tilefold`, as if it were written at `span`.
pub fn located(tilefold: &TokenStream, span: Span) -> TokenStream {
    let locate = |mut token: proc_macro2::TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    tilefold.clone().into_iter().map(locate).collect()
}

/// Code that places a barrier if `accesses` need one first, and then notes those of `noted`.
pub fn announce(accesses: &[Access], noted: &[Access], tilefold: &TokenStream) -> TokenStream {
    let (conflicts, record) = (on_each_buffer(accesses, quote!(conflict)), record(noted));
    // The simulator names this barrier by the line of the first access.
    let root = located(tilefold, accesses[0].span);
    let barrier = quote_spanned!(accesses[0].span=> #root::arch::barrier());
    quote!(if #(#conflicts)|* { #barrier; } #record)
}

/// Code that notes `accesses` in their buffers.
pub fn record(accesses: &[Access]) -> TokenStream {
    let records = on_each_buffer(accesses, quote!(record));
    quote!(#(#records;)*)
}

/// Takes out the [`marked`] statements.
pub struct Withdraw;

impl VisitMut for Withdraw {
    /// An inner function has its own.
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.retain(|stmt| !matches!(stmt, Stmt::Local(syn::Local { pat: syn::Pat::Ident(name), .. }) if name.ident == MARKER));
        visit_mut::visit_block_mut(self, block);
    }
}

impl Access {
    /// What still holds of a helper's access where the helper is called.
    pub fn exported(self) -> Access {
        let fixed = |sum: Option<Sum>| sum.filter(Sum::is_fixed);
        Access {
            index: fixed(self.index),
            owner: self.owner.filter(|(_, sum)| sum.is_fixed()),
            guard: Guard { only: fixed(self.guard.only), below: fixed(self.guard.below) },
            depth: 0,
            anchor: None,
            ..self
        }
    }
}
