//! Turns the calls that `assembly!` leaves into LLVM's inline assembly.
//!
//! Each is a call of `tilefold_assembly` with a constant description, and with arrays of pointers to its
//! results and its parameters. It becomes a call of a new function that loads the parameters, runs the text
//! and stores the results. Inlining leaves only the text. The library's `Function::describe` has the format.

use super::Result;
use super::text::{change_lines, expect, symbol};
use super::vendor::Vendor;

pub const SYMBOL: &str = "tilefold_assembly";

/// `module`, which is unoptimised, with its calls rewritten.
pub fn rewrite(module: &str, vendor: Vendor) -> Result<String> {
    let (mut constants, mut functions, mut understood) = (Vec::new(), String::new(), true);
    let rewritten = change_lines(module, |line| {
        if line.starts_with("declare ") || symbol(line) != SYMBOL {
            return None;
        }
        let constant = line.split('@').nth(2).and_then(|rest| rest.split([',', ' ']).next());
        let constant = constant.unwrap_or("");
        let name = format!("assembly.{constant}");
        if !constants.contains(&name) {
            let defined = description(module, constant).and_then(|it| define(&name, it, vendor));
            understood &= defined.is_some();
            functions.extend(defined);
            constants.push(name.clone());
        }
        Some(line.replacen(SYMBOL, &name, 1))
    });
    expect(understood, "a constant string in each call of assembly")?;
    Ok(rewritten + &functions)
}

/// The string that `constant` holds. It keeps LLVM's escapes, which are those of assembly too.
fn description<'a>(module: &'a str, constant: &str) -> Option<&'a str> {
    let line = module.lines().find(|line| line.starts_with('@') && symbol(line) == constant)?;
    Some(line.split_once(" c\"")?.1.split_once('"')?.0.trim_end())
}

/// How a value of the program gets into registers, or out of them.
struct Operand {
    /// Its type in memory.
    stored: String,
    /// Its type in each of its registers.
    held: String,
    /// PTX has a register for each word of an array.
    registers: usize,
    constraint: char,
    /// The address space of an address.
    space: Option<u32>,
}

impl Operand {
    fn of(class: u8, vendor: Vendor) -> Option<Operand> {
        let is_amd = vendor == Vendor::Amd;
        let words = usize::from(class.wrapping_sub(b'A'));
        let vector = format!("<{words} x i32>");
        let (stored, held, registers, constraint, space) = match class {
            // As an `i16` it would be half a register on some AMD targets, which most instructions refuse.
            b'h' => ("i16", if is_amd { "i32" } else { "i16" }, 1, 'h', None),
            b'w' => ("i32", "i32", 1, 'r', None),
            b'd' => ("i64", "i64", 1, 'l', None),
            b'g' => ("ptr", "i64", 1, 'l', Some(1)),
            b's' => ("ptr", "i32", 1, 'r', Some(3)),
            b'C'..=b'Q' if is_amd => (&*vector, &*vector, 1, 'r', None),
            b'C'..=b'Q' => ("i32", "i32", words, 'r', None),
            _ => return None,
        };
        let constraint = if is_amd { 'v' } else { constraint };
        Some(Operand { stored: stored.into(), held: held.into(), registers, constraint, space })
    }

    /// Code that loads register `number` from the place `%at.{number}`, into `%in.{number}`.
    fn load(&self, number: usize) -> String {
        let Operand { stored, held, .. } = self;
        let convert = match self.space {
            Some(space) => format!(
                "  %cast.{number} = addrspacecast ptr %raw.{number} to ptr addrspace({space})\n  %in.{number} = ptrtoint ptr addrspace({space}) %cast.{number} to {held}"
            ),
            None => {
                let cast = if stored == held { "bitcast" } else { "zext" };
                format!("  %in.{number} = {cast} {stored} %raw.{number} to {held}")
            }
        };
        format!("  %raw.{number} = load {stored}, ptr %at.{number}, align 2\n{convert}\n")
    }

    /// Code that stores register `number`, which is `value`, at its place.
    fn store(&self, number: usize, value: &str) -> String {
        let Operand { stored, held, .. } = self;
        let cast = if stored == held { "bitcast" } else { "trunc" };
        format!(
            "  %raw.{number} = {cast} {held} {value} to {stored}\n  store {stored} %raw.{number}, ptr %at.{number}, align 2\n"
        )
    }
}

/// The function `name`, which runs what `description` says.
fn define(name: &str, description: &str, vendor: Vendor) -> Option<String> {
    let (purity, rest) = description.split_at_checked(1)?;
    let (results, rest) = rest.split_once(':')?;
    let (params, text) = rest.split_once(':')?;
    let operands = |classes: &str| -> Option<Vec<Operand>> {
        classes.bytes().map(|class| Operand::of(class, vendor)).collect()
    };
    let (results, params) = (operands(results)?, operands(params)?);

    // LLVM numbers the registers, those of the results first.
    let (mut code, mut registers, mut spellings) = (String::new(), Vec::new(), Vec::new());
    for (array, operands) in [("%results", &results), ("%params", &params)] {
        for (place, operand) in operands.iter().enumerate() {
            let first = registers.len();
            code += &format!(
                "  %slot.{first} = getelementptr ptr, ptr {array}, i32 {place}\n  %start.{first} = load ptr, ptr %slot.{first}\n"
            );
            for word in 0..operand.registers {
                let number = first + word;
                code += &format!(
                    "  %at.{number} = getelementptr i32, ptr %start.{first}, i32 {word}\n"
                );
                registers.push((number, operand));
            }
            let list = joined(first..registers.len(), |number| format!("${{{number}}}"));
            spellings.push(if operand.registers == 1 { list } else { format!("{{{list}}}") });
        }
    }
    let (outputs, inputs) = registers.split_at(results.iter().map(|each| each.registers).sum());

    code.extend(inputs.iter().map(|(number, operand)| operand.load(*number)));
    let call = call(&spelled(text, &spellings)?, outputs, inputs, purity == "p", vendor);
    match outputs {
        [] => code += &format!("  call void {call}\n"),
        [(_, only)] => {
            code += &format!("  %out = call {} {call}\n{}", only.held, only.store(0, "%out"))
        }
        _ => {
            let all = joined(outputs, |(_, operand)| operand.held.clone());
            code += &format!("  %out = call {{ {all} }} {call}\n");
            for (number, operand) in outputs {
                code += &format!("  %out.{number} = extractvalue {{ {all} }} %out, {number}\n");
                code += &operand.store(*number, &format!("%out.{number}"));
            }
        }
    }
    Some(format!(
        "define internal void @{name}(ptr %description, ptr %results, ptr %params) alwaysinline convergent {{\n{code}  ret void\n}}\n"
    ))
}

/// The `asm` expression with its arguments and attributes, for these numbered registers.
fn call(
    text: &str,
    outputs: &[(usize, &Operand)],
    inputs: &[(usize, &Operand)],
    is_pure: bool,
    vendor: Vendor,
) -> String {
    // With `&`, a text of several instructions may write a result before it has read all its parameters.
    let mut constraints: Vec<String> =
        outputs.iter().map(|(_, operand)| format!("=&{}", operand.constraint)).collect();
    constraints.extend(inputs.iter().map(|(_, operand)| operand.constraint.to_string()));
    constraints.extend((vendor == Vendor::Amd).then(|| "~{vcc},~{scc}".to_owned()));
    constraints.extend((!is_pure).then(|| "~{memory}".to_owned()));
    let arguments = joined(inputs, |(number, operand)| format!("{} %in.{number}", operand.held));
    let (effects, attributes) =
        if is_pure { ("", "willreturn memory(none)") } else { ("sideeffect ", "convergent") };
    format!(
        "asm {effects}\"{text}\", \"{}\"({arguments}) nounwind {attributes}",
        constraints.join(",")
    )
}

/// `text` with the first of `spellings` for `$A`, and so on.
fn spelled(text: &str, spellings: &[String]) -> Option<String> {
    let (mut spelled, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        spelled += before;
        spelled += match after.bytes().next()? {
            b'$' => "$$",
            letter => spellings.get(usize::from(letter.checked_sub(b'A')?))?,
        };
        rest = &after[1..];
    }
    Some(spelled + rest)
}

fn joined<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_vendor_gets_its_own_registers() {
    let rewritten = |argument: &str, vendor| {
        let module = format!(
            "@text = constant [20 x i8] c\"pC:h:f $A, $B $$\\0A  \", align 1\n  call void @{SYMBOL}(ptr noundef {argument}, ptr %1, ptr %2)"
        );
        rewrite(&module, vendor).unwrap_or_else(|failure| failure.message)
    };
    let ptx = r#"call { i32, i32 } asm "f {${0}, ${1}}, ${2} $$\0A", "=&r,=&r,h"(i16 %in.2)"#;
    assert!(rewritten("@text", Vendor::Nvidia).contains(ptx));
    let amd = r#"call <2 x i32> asm "f ${0}, ${1} $$\0A", "=&v,v,~{vcc},~{scc}"(i32 %in.1)"#;
    let cast = "addrspacecast (ptr addrspace(1) @text to ptr)";
    assert!(rewritten(cast, Vendor::Amd).contains(amd));
    assert!(rewritten("%0", Vendor::Amd).contains("a constant string in each call"));
}
