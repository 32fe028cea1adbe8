use tilefold_python_declare::{FLOATS, NUMBERS, declare};

fn main() {
    declare(&[
        ("sum", "Reduce<{}, Sum>", "f16 bf16 f32 f64 i32 i64 bool"),
        ("wide_sum", "Reduce<{}, In<f32, Sum>>", "f16 bf16"),
        ("prod", "Reduce<{}, Product>", "f16 bf16 f32 f64 i64"),
        ("mean", "Reduce<{}, Mean>", FLOATS),
        ("var_mean", "Reduce<{}, Welford>", FLOATS),
        ("logsumexp", "Reduce<{}, LogSumExp>", FLOATS),
        ("amax", "Reduce<{}, Max>", NUMBERS),
        ("amin", "Reduce<{}, Min>", NUMBERS),
        ("argmax", "Reduce<{}, ArgMax>", NUMBERS),
        ("argmin", "Reduce<{}, ArgMin>", NUMBERS),
        ("any", "Reduce<{}, Any>", "bool"),
        ("all", "Reduce<{}, All>", "bool"),
    ]);
}
