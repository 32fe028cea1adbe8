use tilefold_python_declare::{FLOATS, NUMBERS, declare};

fn main() {
    declare(&[
        ("cumsum", "Cumulative<{}, Sum>", "f16 bf16 f32 f64 i32 i64 bool"),
        ("cumprod", "Cumulative<{}, Product>", "f16 bf16 f32 f64 i64"),
        ("logcumsumexp", "Cumulative<{}, LogSumExp>", FLOATS),
        ("sort", "Sort<{}>", NUMBERS),
        ("topk", "TopK<{}>", NUMBERS),
        ("sample", "Sample<{}>", "f16 bf16 f32"),
    ]);
}
