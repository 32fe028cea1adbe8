//! The caps on this process's memory, as Linux reports them. Elsewhere none is known.

use std::fmt;

/// A limit that `ulimit` sets.
pub(super) struct Cap {
    option: &'static str,
    /// In bytes, as is `free`.
    pub limit: usize,
    pub free: usize,
}

impl Cap {
    /// Those that are set.
    pub fn all() -> impl Iterator<Item = Cap> {
        let kinds = [("-v", "Max address space", "VmSize:"), ("-d", "Max data size", "VmData:")];
        kinds.into_iter().filter_map(|(option, limit, used_kibibytes)| {
            let limit = number("/proc/self/limits", limit)?;
            let used = number("/proc/self/status", used_kibibytes)? << 10;
            Some(Cap { option, limit, free: limit.saturating_sub(used) })
        })
    }
}

/// The bytes that this process can still allocate and use, as far as that is known.
pub(crate) fn free_bytes() -> usize {
    let available = number("/proc/meminfo", "MemAvailable:").map(|kibibytes| kibibytes << 10);
    Cap::all().map(|cap| cap.free).chain(available).min().unwrap_or(usize::MAX)
}

/// The first word after `label` in a file, unless it is no number, as `unlimited` is.
fn number(file: &str, label: &str) -> Option<usize> {
    let text = std::fs::read_to_string(file).ok()?;
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (option, limit, free) = (self.option, self.limit >> 20, self.free >> 20);
        write!(f, "`ulimit {option}` caps the process at {limit} MiB, of which {free} are free")
    }
}
