use tilefold_python_declare::{FLOATS, declare};

fn main() {
    declare(&[
        ("softmax_backward", "SoftmaxBackward<{}>", FLOATS),
        ("log_softmax_backward", "LogSoftmaxBackward<{}>", FLOATS),
        ("rms_norm_backward", "RmsNormBackward<{}>", FLOATS),
        ("layer_norm_backward", "LayerNormBackward<{}>", FLOATS),
        ("add_rms_norm", "AddRmsNorm<{}>", FLOATS),
        ("add_layer_norm", "AddLayerNorm<{}>", FLOATS),
        ("cross_entropy", "CrossEntropy<{}>", FLOATS),
    ]);
}
