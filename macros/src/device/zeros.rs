//! Keeps the sign of a zero that a comparison has chosen.
//!
//! For both vendors, `llc` 22 turns `if x < 0.0 { x } else { 0.0 }` into a minimum, which gives -0 for -0.
//! It does so only where the compared zero is the chosen one. Comparing with -0 means the same, and stops it.

use super::text::change_lines;

const ZERO: &str = "0.000000e+00";
const ZEROS: &str = "zeroinitializer";

/// The condition of a `select` that may give +0.
fn chooses_zero(line: &str) -> Option<&str> {
    let operands = line.split_once('=')?.1.strip_prefix(" select ")?;
    let (condition, values) = operands.split_once(',')?;
    condition.rsplit(' ').next().filter(|_| values.contains(ZERO) || values.contains(ZEROS))
}

/// `line` with -0, if it defines one of the `conditions` as "less than +0".
fn with_negative_zero(line: &str, conditions: &[&str]) -> Option<String> {
    let (name, instruction) = line.split_once('=')?;
    let operands = instruction.strip_prefix(" fcmp ")?;
    let operands = operands.strip_prefix("olt ").or(operands.strip_prefix("ult "))?;
    let (left, right) = line.rsplit_once(", ").filter(|_| conditions.contains(&name.trim()))?;
    match right {
        ZERO => Some(format!("{left}, -{ZERO}")),
        ZEROS => {
            let element = operands.split_once('>')?.0.rsplit(' ').next()?;
            Some(format!("{left}, splat ({element} -{ZERO})"))
        }
        _ => None,
    }
}

/// Rewrites a module that `opt` is done with.
pub fn keep_signs(module: &str) -> String {
    let of_function = |function: &str| {
        let conditions: Vec<&str> = function.lines().filter_map(chooses_zero).collect();
        if conditions.is_empty() {
            return function.to_owned();
        }
        change_lines(function, |line| with_negative_zero(line, &conditions))
    };
    module.split_inclusive("\n}\n").map(of_function).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_comparison_that_chooses_zero_changes() {
        let module = |[scalar, vector]: [&str; 2]| {
            format!(
                "  %1 = fcmp olt float %0, {scalar}\n  %2 = select i1 %1, float %0, float 0.000000e+00\n  \
                 %4 = fcmp ult <2 x float> %3, {vector}\n  \
                 %5 = select <2 x i1> %4, <2 x float> zeroinitializer, <2 x float> %3\n}}\n  \
                 %1 = fcmp olt float %0, 0.000000e+00\n}}\n"
            )
        };
        let changed = super::keep_signs(&module(["0.000000e+00", "zeroinitializer"]));
        assert_eq!(changed, module(["-0.000000e+00", "splat (float -0.000000e+00)"]));
    }
}
