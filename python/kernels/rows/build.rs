use tilefold_python_declare::{FLOATS, declare};

fn main() {
    declare(&[
        ("softmax", "Softmax<{}>", FLOATS),
        ("log_softmax", "LogSoftmax<{}>", FLOATS),
        ("rms_norm", "RmsNorm<{}>", FLOATS),
        ("layer_norm", "LayerNorm<{}>", FLOATS),
    ]);
}
