//! Keeps AMD's stack in the flat address space while functions are inlined.
//!
//! rustc casts each stack address there to a flat pointer. LLVM cannot tell that such a pointer is
//! not null, so one `Option<&T>` or iterator would keep a whole tile out of registers.

/// A line of LLVM text without the stack's address space, if it had that.
pub fn flatten(line: &str) -> Option<String> {
    if line.starts_with("target datalayout") {
        Some(line.replace("-A5", ""))
    } else if line.ends_with(" to ptr") {
        Some(line.replacen("addrspacecast ptr addrspace(5)", "bitcast ptr", 1))
    } else {
        line.strip_suffix(", addrspace(5)").map(str::to_owned)
    }
}

/// Puts what is left of the stack back into its address space.
pub fn restore(line: &str) -> Option<String> {
    // The tools infer the layout from the triple, and a lifetime mark cannot be on a cast.
    if line.starts_with("target datalayout") || line.starts_with("  call void @llvm.lifetime.") {
        return Some(String::new());
    }
    let (result, instruction) = line.split_once('=')?;
    let allocation = instruction.strip_prefix(" alloca ")?.split(", !").next()?;
    let private = result.replace('%', "%private.");
    Some(format!(
        "{private}= alloca {allocation}, addrspace(5)\n{result}= addrspacecast ptr addrspace(5){private}to ptr"
    ))
}
