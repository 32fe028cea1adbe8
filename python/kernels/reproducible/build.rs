use tilefold_python_declare::{FLOATS, declare};

fn main() {
    declare(&[
        ("reproducible_sum", "Reproducible<Reduce<{}, Sum>>", FLOATS),
        ("reproducible_mean", "Reproducible<Reduce<{}, Mean>>", FLOATS),
        // The result is corrected afterwards, so a half's would be rounded twice.
        ("reproducible_var", "Reproducible<Reduce<{}, Variance>>", "f32 f64"),
        ("reproducible_logsumexp", "Reproducible<Reduce<{}, LogSumExp>>", FLOATS),
        ("reproducible_softmax", "Reproducible<Softmax<{}>>", FLOATS),
        ("reproducible_softmax_backward", "Reproducible<SoftmaxBackward<{}>>", FLOATS),
        ("reproducible_log_softmax", "Reproducible<LogSoftmax<{}>>", FLOATS),
        ("reproducible_log_softmax_backward", "Reproducible<LogSoftmaxBackward<{}>>", FLOATS),
        ("reproducible_rms_norm", "Reproducible<RmsNorm<{}>>", FLOATS),
        ("reproducible_layer_norm", "Reproducible<LayerNorm<{}>>", FLOATS),
        ("reproducible_cross_entropy", "Reproducible<CrossEntropy<{}>>", FLOATS),
        ("reproducible_sample", "Reproducible<Sample<{}>>", "f16 bf16 f32"),
        // Only shards need these: on one device the ordinary ones are reproducible.
        ("reproducible_argmax", "Reproducible<Reduce<{}, ArgMax>>", FLOATS),
        ("reproducible_topk", "Reproducible<TopK<{}>>", FLOATS),
    ]);
}
