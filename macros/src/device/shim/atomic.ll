; The relaxed atomics of one width in one address space. `vendor.rs` fills in each name after a `$`.

define $INTEGER @tilefold_$NAME(i32 %operation, ptr %address, $INTEGER %operand, $INTEGER %expected) alwaysinline {
  switch i32 %operation, label %other [
    i32 0, label %add
    i32 1, label %min
    i32 2, label %max
    i32 3, label %umin
    i32 4, label %umax
    i32 5, label %exchange
    i32 6, label %compare
    i32 7, label %load
    i32 8, label %store
    i32 9, label %and
    i32 10, label %or
    i32 11, label %xor
    i32 12, label %fadd
    i32 13, label %fadd
  ]
add:
  %add.result = atomicrmw add ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %add.result
min:
  %min.result = atomicrmw min ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %min.result
max:
  %max.result = atomicrmw max ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %max.result
umin:
  %umin.result = atomicrmw umin ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %umin.result
umax:
  %umax.result = atomicrmw umax ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %umax.result
exchange:
  %exchange.result = atomicrmw xchg ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %exchange.result
and:
  %and.result = atomicrmw and ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %and.result
or:
  %or.result = atomicrmw or ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %or.result
xor:
  %xor.result = atomicrmw xor ptr %address, $INTEGER %operand syncscope("$SCOPE") monotonic
  ret $INTEGER %xor.result
fadd:
  %addend = bitcast $INTEGER %operand to $FLOAT
  %old = atomicrmw fadd ptr %address, $FLOAT %addend syncscope("$SCOPE") monotonic
  %fadd.result = bitcast $FLOAT %old to $INTEGER
  ret $INTEGER %fadd.result
compare:
  %both = cmpxchg ptr %address, $INTEGER %expected, $INTEGER %operand syncscope("$SCOPE") monotonic monotonic
  %compare.result = extractvalue { $INTEGER, i1 } %both, 0
  ret $INTEGER %compare.result
load:
  %load.result = load atomic $INTEGER, ptr %address syncscope("$SCOPE") monotonic, align $BYTES
  ret $INTEGER %load.result
store:
  store atomic $INTEGER %operand, ptr %address syncscope("$SCOPE") monotonic, align $BYTES
  ret $INTEGER 0
other:
  call void @tilefold_unknown_operation(i32 %operation)
  unreachable
}
