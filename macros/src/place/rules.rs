//! Expands a `macro_rules!` of the module, so that the walk can read what a call of it does. The
//! expansion is only read: rustc still gets the call.

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::BTreeMap;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};

/// A part of either side of a rule.
enum Piece {
    Token(TokenTree),
    Group(Delimiter, Vec<Piece>),
    /// `$name`, and on the left side its kind.
    Variable(String, String),
    Repeat {
        pieces: Vec<Piece>,
        separator: Vec<TokenTree>,
        at_most_once: bool,
    },
}

#[derive(Clone)]
enum Matched {
    One(TokenStream),
    Each(Vec<Matched>),
}

type Matches = BTreeMap<String, Matched>;

/// Joins a name that a macro's own text has to the number of the expansion, which is hygiene.
const MARK: &str = "__in_macro_";

/// The name as it was written.
pub fn unmarked(name: &impl ToString) -> String {
    let name = name.to_string();
    name.split(MARK).next().unwrap_or(&name).to_owned()
}

/// What a variable of this name is called in the macro's own text, in the expansion with `number`.
pub fn marked(name: &Ident, number: u64) -> Ident {
    Ident::new(&format!("{}{MARK}{number}", name.unraw()), name.span())
}

/// The first rule's expansion that fits `input`. Names that may be the macro's own variables are
/// [`marked`] with `number`, except those that are `global`.
pub fn expand(
    rules: TokenStream,
    input: &TokenStream,
    number: u64,
    global: &dyn Fn(&str) -> bool,
) -> Option<TokenStream> {
    let sides: Vec<TokenStream> = (rules.into_iter())
        .filter_map(
            |token| if let TokenTree::Group(side) = token { Some(side.stream()) } else { None },
        )
        .collect();
    sides.chunks_exact(2).find_map(|rule| {
        let (left, mut matches) = (pieces(rule[0].clone(), true)?, Matches::new());
        let fit = |input: ParseStream<'_>| fit(&left, input, &mut matches);
        fit.parse2(input.clone()).ok()?;
        Some(Writer { number, global }.write(&pieces(rule[1].clone(), false)?, &matches))
    })
}

fn is_one_of(token: &TokenTree, characters: &str) -> bool {
    matches!(token, TokenTree::Punct(punct) if characters.contains(punct.as_char()))
}

fn pieces(tokens: TokenStream, is_left: bool) -> Option<Vec<Piece>> {
    let (mut tokens, mut found) = (tokens.into_iter(), Vec::new());
    while let Some(token) = tokens.next() {
        found.push(match token {
            TokenTree::Group(group) => {
                Piece::Group(group.delimiter(), pieces(group.stream(), is_left)?)
            }
            dollar if is_one_of(&dollar, "$") => match tokens.next()? {
                TokenTree::Group(group) => {
                    let mut separator = vec![tokens.next()?];
                    // In `$(..)+*` the first sign is the separator.
                    while !is_one_of(separator.last()?, "*+?")
                        || (separator.len() == 1
                            && !is_left
                            && tokens.clone().next().is_some_and(|next| is_one_of(&next, "*+")))
                    {
                        separator.push(tokens.next()?);
                    }
                    let at_most_once = is_one_of(&separator.pop()?, "?");
                    Piece::Repeat {
                        pieces: pieces(group.stream(), is_left)?,
                        separator,
                        at_most_once,
                    }
                }
                name if name.to_string() == "crate" => Piece::Token(name),
                name if is_left => Piece::Variable(name.to_string(), tokens.nth(1)?.to_string()),
                name => Piece::Variable(name.to_string(), String::new()),
            },
            token => Piece::Token(token),
        });
    }
    Some(found)
}

fn variables(pieces: &[Piece]) -> Vec<&String> {
    let mut names = Vec::new();
    for piece in pieces {
        match piece {
            Piece::Token(_) => {}
            Piece::Variable(name, _) => names.push(name),
            Piece::Group(_, pieces) | Piece::Repeat { pieces, .. } => {
                names.extend(variables(pieces))
            }
        }
    }
    names
}

fn fit(pieces: &[Piece], input: ParseStream<'_>, matches: &mut Matches) -> syn::Result<()> {
    for piece in pieces {
        match piece {
            Piece::Token(token) => expect(token, input)?,
            Piece::Variable(name, kind) => {
                matches.insert(name.clone(), Matched::One(fragment(kind, input)?));
            }
            Piece::Group(delimiter, inner) => match input.parse()? {
                TokenTree::Group(group) if group.delimiter() == *delimiter => {
                    (|input: ParseStream<'_>| fit(inner, input, matches)).parse2(group.stream())?
                }
                _ => return Err(input.error("another rule")),
            },
            Piece::Repeat { pieces, separator, at_most_once } => {
                let mut rounds: Vec<Matches> = Vec::new();
                while !input.is_empty() && (rounds.is_empty() || !at_most_once) {
                    let (ahead, mut round) = (input.fork(), Matches::new());
                    let mut before = separator.iter().filter(|_| !rounds.is_empty());
                    let fits = before.try_for_each(|token| expect(token, &ahead)).is_ok()
                        && fit(pieces, &ahead, &mut round).is_ok();
                    if !fits || ahead.cursor() == input.cursor() {
                        break;
                    }
                    input.advance_to(&ahead);
                    rounds.push(round);
                }
                for name in variables(pieces) {
                    let each = rounds.iter().map(|round| round[name].clone());
                    matches.insert(name.clone(), Matched::Each(each.collect()));
                }
            }
        }
    }
    Ok(())
}

fn expect(token: &TokenTree, input: ParseStream<'_>) -> syn::Result<()> {
    let is_same = unmarked(&input.parse::<TokenTree>()?) == unmarked(token);
    if is_same { Ok(()) } else { Err(input.error("another rule")) }
}

fn fragment(kind: &str, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    fn whole<T: Parse + ToTokens>(input: ParseStream<'_>) -> syn::Result<TokenStream> {
        input.parse().map(T::into_token_stream)
    }
    Ok(match kind {
        "block" => whole::<syn::Block>(input)?,
        // It stays one operand, whatever is around it.
        "expr" | "expr_2021" => {
            Group::new(Delimiter::None, whole::<syn::Expr>(input)?).into_token_stream()
        }
        "ident" => Ident::parse_any(input)?.into_token_stream(),
        "item" => whole::<syn::Item>(input)?,
        "lifetime" => whole::<syn::Lifetime>(input)?,
        "literal" => whole::<syn::Lit>(input)?,
        "meta" => whole::<syn::Meta>(input)?,
        "pat" => syn::Pat::parse_multi_with_leading_vert(input)?.into_token_stream(),
        "pat_param" => syn::Pat::parse_single(input)?.into_token_stream(),
        "path" => whole::<syn::Path>(input)?,
        "stmt" if input.peek(syn::Token![let]) => {
            let mut tokens = TokenStream::new();
            while !(input.is_empty() || input.peek(syn::Token![;]) || input.peek(syn::Token![,])) {
                tokens.extend([input.parse::<TokenTree>()?]);
            }
            tokens
        }
        "stmt" => whole::<syn::Expr>(input)?,
        "ty" => whole::<syn::Type>(input)?,
        "vis" => whole::<syn::Visibility>(input)?,
        _ => token_tree(input)?,
    })
}

/// One token as `macro_rules!` counts them: `'a` and `<<=` are one each.
fn token_tree(input: ParseStream<'_>) -> syn::Result<TokenStream> {
    const JOINED: &str =
        "&& || << >> <<= >>= += -= *= /= %= ^= &= |= == != <= >= .. ... ..= :: -> =>";
    let mut tokens = vec![input.parse::<TokenTree>()?];
    while matches!(tokens.last(), Some(TokenTree::Punct(last)) if last.spacing() == Spacing::Joint)
        && let Ok(next) = input.fork().parse::<TokenTree>()
    {
        let text: String = tokens.iter().chain([&next]).map(TokenTree::to_string).collect();
        if !(text.starts_with('\'') || JOINED.split(' ').any(|joined| joined == text)) {
            break;
        }
        tokens.push(input.parse()?);
    }
    Ok(tokens.into_iter().collect())
}

struct Writer<'a> {
    number: u64,
    global: &'a dyn Fn(&str) -> bool,
}

impl Writer<'_> {
    fn write(&self, pieces: &[Piece], matches: &Matches) -> TokenStream {
        let mut tokens = TokenStream::new();
        for (place, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Token(TokenTree::Ident(name))
                    if self.is_local(name, &pieces[..place], &pieces[place + 1..]) =>
                {
                    marked(name, self.number).to_tokens(&mut tokens)
                }
                Piece::Token(token) => token.to_tokens(&mut tokens),
                Piece::Group(delimiter, inner) => {
                    Group::new(*delimiter, self.write(inner, matches)).to_tokens(&mut tokens)
                }
                Piece::Variable(name, _) => match matches.get(name) {
                    Some(Matched::One(matched)) => matched.to_tokens(&mut tokens),
                    // It belongs to a macro that this one defines. Nothing parses a lone `$`.
                    _ => proc_macro2::Punct::new('$', Spacing::Alone).to_tokens(&mut tokens),
                },
                Piece::Repeat { pieces, separator, .. } => {
                    let lists: Vec<(&String, &Vec<Matched>)> = (variables(pieces).into_iter())
                        .filter_map(|name| match matches.get(name)? {
                            Matched::Each(list) => Some((name, list)),
                            Matched::One(_) => None,
                        })
                        .collect();
                    for round in 0..lists.iter().map(|(_, list)| list.len()).min().unwrap_or(0) {
                        let mut matches = matches.clone();
                        matches.extend(
                            lists.iter().map(|&(name, list)| (name.clone(), list[round].clone())),
                        );
                        tokens.extend(separator.iter().filter(|_| round > 0).cloned());
                        tokens.extend(self.write(pieces, &matches));
                    }
                }
            }
        }
        tokens
    }

    /// Whether a name between these pieces may be a variable or a label: not a keyword, a type, a
    /// field, a function or part of a path.
    fn is_local(&self, name: &Ident, before: &[Piece], after: &[Piece]) -> bool {
        let is = |piece: Option<&Piece>, text: &str| matches!(piece, Some(Piece::Token(token)) if token.to_string() == text);
        let (previous, earlier) = (before.last(), before.iter().rev().nth(1));
        let text = name.to_string();
        let is_member = (is(previous, ".") && !is(earlier, "."))
            || (is(previous, ":") && is(earlier, ":"))
            || is(previous, "as");
        let is_head = matches!(after.first(), Some(Piece::Group(Delimiter::Parenthesis, _)))
            || (is(after.first(), ":") && is(after.get(1), ":"))
            || (is(after.first(), "!") && !is(after.get(1), "="));
        syn::parse2::<Ident>(name.to_token_stream()).is_ok()
            && !(text.starts_with(char::is_uppercase)
                || is_member
                || is_head
                || (self.global)(&text))
    }
}

#[cfg(test)]
mod tests {
    /// The expansion, without spaces, and with `'` for the mark of the macro's own names.
    fn expand(rules: &str, input: &str) -> Option<String> {
        let [rules, input] = [rules, input].map(|text| text.parse().unwrap());
        let text = super::expand(rules, &input, 7, &|name| name == "put")?.to_string();
        Some(text.replace("__in_macro_7", "'").replace(' ', ""))
    }

    #[test]
    fn the_first_rule_that_fits_is_written_out() {
        let rules = "(one $x:ident) => { $x }; ($($x:expr),+ $(,)?) => { $($x)+* }; ([$($t:tt)*]; $n:ty) => { $(($t))* }";
        assert_eq!(expand(rules, "one a").unwrap(), "a");
        assert_eq!(expand(rules, "a, f(b), 3,").unwrap(), "a+f(b)+3");
        assert_eq!(expand(rules, "['a <<= -x]; Option<u8>").unwrap(), "('a)(<<=)(-)(x)");
        assert_eq!(expand(rules, "one two three"), None);
    }

    #[test]
    fn repeats_nest() {
        let rules = "($($a:ident: [$($b:literal)*]);*) => { $($(f($a, $b);)*)* }";
        assert_eq!(expand(rules, "p: [1 2]; q: []; r: [3]").unwrap(), "f(p,1);f(p,2);f(r,3);");
    }

    #[test]
    fn only_the_macro_s_own_variables_are_marked() {
        let rules = "($x:ident) => { let t = a::id(N).len as usize; for k in 0..t { g!($x, k != t, put) } }";
        assert_eq!(
            expand(rules, "t").unwrap(),
            "lett'=a::id(N).lenasusize;fork'in0..t'{g!(t,k'!=t',put)}"
        );
    }
}
