//! Checks the texts of a function, and describes each for the device build. All of it runs at compile time.

use super::operand::{GLOBAL, SHARED};
use super::targets::{is_same, targets};
use crate::meta::message::Message;

/// A description names each by a capital letter.
const MOST_OPERANDS: usize = 26;

/// The signature of a function of assembly.
pub struct Function {
    /// The word after `as`, if there is one.
    pub option: &'static str,
    /// The class of each result.
    pub results: &'static [u8],
    /// The name and the class of each parameter.
    pub params: &'static [(&'static str, u8)],
}

/// A piece of a text.
enum Piece {
    Byte(u8),
    /// The results are numbered first, and then the parameters.
    Operand(usize),
}

/// The bytes that hold the description of `text`.
pub const fn room(text: &str) -> usize {
    MOST_OPERANDS + 3 + 2 * text.len()
}

impl Function {
    const fn is_pure(&self) -> bool {
        is_same(self.option, "pure")
    }

    /// Stops the build at the first mistake. An arm is the names of its targets, and its text.
    #[track_caller]
    pub const fn check(&self, mut arms: &[(&[&str], &str)]) {
        self.check_signature();
        let (nvidia, mut taken) = (targets(&["nvidia"]), 0);
        while let [(names, text), rest @ ..] = arms {
            let (own, arm) = (targets(names), Message::new("the arm for `").text(names[0]));
            if own & nvidia != 0 && own & !nvidia != 0 {
                arm.text("` names targets of both vendors, which share no assembly").panic();
            } else if own & !taken == 0 {
                arm.text("` is never used, since earlier arms take all its targets").panic();
            } else if let Some(result) = self.unnamed_result(text) {
                arm.text("` never writes the result `{").number(result).text("}`").panic();
            }
            (taken, arms) = (taken | own, rest);
        }
    }

    #[track_caller]
    const fn check_signature(&self) {
        assert!(self.option.is_empty() || self.is_pure(), "only `pure` can follow `as`");
        assert!(
            self.results.len() + self.params.len() <= MOST_OPERANDS,
            "assembly has at most 26 results and parameters; put some into arrays"
        );
        assert!(
            !(self.is_pure() && self.results.is_empty()),
            "`as pure` with no result would do nothing"
        );
        let mut params = self.params;
        while let [(_, class), rest @ ..] = params {
            assert!(
                !(self.is_pure() && matches!(*class, GLOBAL | SHARED)),
                "assembly that takes an address cannot be `pure`"
            );
            params = rest;
        }
    }

    #[track_caller]
    const fn unnamed_result(&self, text: &str) -> Option<usize> {
        let (mut named, mut at) = (0u32, 0);
        while at < text.len() {
            if let Piece::Operand(number) = self.next(text, &mut at) {
                named |= 1 << number;
            }
        }
        let first = named.trailing_ones() as usize;
        if first < self.results.len() { Some(first) } else { None }
    }

    /// The piece of `text` at `at`, which it moves past that.
    #[track_caller]
    const fn next(&self, text: &str, at: &mut usize) -> Piece {
        let (piece, len) = match text.as_bytes().split_at(*at).1 {
            [brace @ b'{', b'{', ..] | [brace @ b'}', b'}', ..] => (Piece::Byte(*brace), 2),
            [b'{', rest @ ..] => {
                let mut len = 0;
                while len < rest.len() && rest[len] != b'}' {
                    len += 1;
                }
                assert!(
                    len < rest.len(),
                    "a `{{` in the assembly is never closed; a brace is `{{{{`"
                );
                (Piece::Operand(self.operand(text.split_at(*at + 1).1.split_at(len).0)), len + 2)
            }
            [b'}', ..] => panic!("a `}}` in the assembly closes nothing; a brace is `}}}}`"),
            rest => (Piece::Byte(rest[0]), 1),
        };
        *at += len;
        piece
    }

    #[track_caller]
    const fn operand(&self, name: &str) -> usize {
        if let [digit @ b'0'..=b'9'] = name.as_bytes()
            && ((*digit - b'0') as usize) < self.results.len()
        {
            return (*digit - b'0') as usize;
        }
        let mut param = 0;
        while param < self.params.len() {
            if is_same(name, self.params[param].0) {
                return self.results.len() + param;
            }
            param += 1;
        }
        Message::new("`{")
            .text(name)
            .text(
                "}` in the assembly is neither a parameter nor a result's number; a brace is `{{`",
            )
            .panic()
    }

    /// `p` if it is pure and `e` if it has effects, the results' classes, `:`, the parameters' classes, `:`
    /// and the text, in which `$A` is the first operand and `$$` a dollar sign. Spaces fill the [`room`].
    ///
    /// For `fn(a: u32) -> u64 as pure`, `cvt.u64.u32 {0}, {a};` gives `pd:w:cvt.u64.u32 $A, $B;`.
    pub const fn describe<const ROOM: usize>(&self, text: &str) -> [u8; ROOM] {
        let mut out = Description { bytes: [b' '; ROOM], len: 0 };
        out.push(if self.is_pure() { b"p" } else { b"e" });
        out.push(self.results);
        out.push(b":");
        let (mut params, mut at) = (self.params, 0);
        while let [(_, class), rest @ ..] = params {
            out.push(&[*class]);
            params = rest;
        }
        out.push(b":");
        while at < text.len() {
            match self.next(text, &mut at) {
                Piece::Byte(b'$') => out.push(b"$$"),
                Piece::Byte(byte) => out.push(&[byte]),
                Piece::Operand(number) => out.push(&[b'$', b'A' + number as u8]),
            }
        }
        out.bytes
    }
}

struct Description<const ROOM: usize> {
    bytes: [u8; ROOM],
    len: usize,
}

impl<const ROOM: usize> Description<ROOM> {
    const fn push(&mut self, bytes: &[u8]) {
        self.bytes.split_at_mut(self.len).1.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDEN: Function =
        Function { option: "pure", results: b"dw", params: &[("a", b'w'), ("ab", b'h')] };

    #[test]
    fn a_description_numbers_the_operands() {
        let described = WIDEN.describe::<80>("{{ $l: f {1}, {ab}, {{{0}, {a}}}; }}");
        assert_eq!(described.trim_ascii_end(), b"pdw:wh:{ $$l: f $B, $D, {$A, $C}; }");
    }

    #[test]
    fn each_mistake_has_its_message() {
        let refused = |function: Function, arms: &[(&[&str], &str)], words: &str| {
            let payload = std::panic::catch_unwind(|| function.check(arms)).expect_err(words);
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap();
            assert!(text.contains(words), "{text:?} lacks {words:?}");
        };
        let good = "f {0}, {1}";
        WIDEN.check(&[
            (&["sm_90", "sm_100"], good),
            (&["nvidia"], good),
            (&["cdna", "rdna"], good),
        ]);
        refused(
            WIDEN,
            &[(&["sm_9"], good)],
            "`sm_9` is none of nvidia, amd, cdna, rdna, rdna2 to rdna4, sm_75",
        );
        refused(WIDEN, &[(&["sm_90", "rdna"], good)], "both vendors");
        refused(WIDEN, &[(&["amd"], good), (&["gfx942"], good)], "`gfx942` is never used");
        refused(WIDEN, &[(&["amd"], "f {0}, %1")], "never writes the result `{1}`");
        refused(WIDEN, &[(&["amd"], "f {0}, {1}, {2}")], "`{2}` in the assembly is neither");
        refused(WIDEN, &[(&["amd"], "f {0}, {1}, {b}")], "`{b}` in the assembly is neither");
        refused(WIDEN, &[(&["amd"], "f {0}, {1")], "a `{` in the assembly is never closed");
        refused(WIDEN, &[(&["amd"], "f {0}, 1}")], "a `}` in the assembly closes nothing");
        refused(Function { option: "nomem", ..WIDEN }, &[], "only `pure`");
        refused(Function { results: b"", ..WIDEN }, &[], "with no result");
        refused(Function { params: &[("p", SHARED)], ..WIDEN }, &[], "takes an address");
        refused(Function { params: &[("a", b'w'); 25], ..WIDEN }, &[], "at most 26");
    }
}
