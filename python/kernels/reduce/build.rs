use tilefold_python_declare::{FLOATS, NUMBERS, declare};

fn main() {
    declare(&[("sum", "Reduce<{}, Sum>", NUMBERS), ("mean", "Reduce<{}, Mean>", FLOATS)]);
}
