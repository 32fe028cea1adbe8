//! The targets that an arm of assembly is for, as a bit for each.

use crate::meta::message::Message;
use crate::targets::Target;

pub(super) const fn is_same(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([x, more_a @ ..], [y, more_b @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        (a, b) = (more_a, more_b);
    }
    a.is_empty() && b.is_empty()
}

const fn goes_by(target: Target, name: &str) -> bool {
    is_same(name, target.name())
        || match name.as_bytes() {
            b"nvidia" => target.is_nvidia(),
            b"amd" => !target.is_nvidia(),
            b"cdna" => !target.is_nvidia() && !target.is_rdna(),
            b"rdna" => target.is_rdna(),
            [b'r', b'd', b'n', b'a', digit @ b'0'..=b'9'] => {
                target.is_rdna() && target.generation() == (*digit - b'0') as u32
            }
            _ => false,
        }
}

/// The targets that go by any of `names`.
#[track_caller]
pub const fn targets(mut names: &[&str]) -> u64 {
    let mut all = 0;
    while let [name, more @ ..] = names {
        let (mut named, mut left) = (0, Target::KNOWN);
        while let [target, rest @ ..] = left {
            named |= (goes_by(*target, name) as u64) << *target as u32;
            left = rest;
        }
        if named == 0 {
            unknown(name);
        }
        (all, names) = (all | named, more);
    }
    all
}

#[track_caller]
const fn unknown(name: &str) -> ! {
    let mut message =
        Message::new("`").text(name).text("` is none of nvidia, amd, cdna, rdna, rdna2 to rdna4");
    let mut left = Target::KNOWN;
    while let [target, rest @ ..] = left {
        // A generic target's name is no identifier, so an arm reaches it by its generation.
        if !matches!(target.name().as_bytes(), [.., b'r', b'i', b'c']) {
            message = message.text(", ").text(target.name());
        }
        left = rest;
    }
    message.panic()
}

/// Whether the code runs on one of these [`targets`].
#[inline]
pub fn is_current(targets: u64) -> bool {
    targets >> crate::arch::target() as u32 & 1 == 1
}
