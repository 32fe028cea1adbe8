; NVIDIA's primitives. Each `switch` is on a constant, and gives an instruction its immediate operand.
; Any other value calls a function that nothing defines, which the build reports.

; A block's shared memory, whose size is given at launch.
@tilefold_shared = external addrspace(3) global [0 x i8], align 16

define i32 @tilefold_thread_id() alwaysinline {
  %result = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %result
}
define i32 @tilefold_block_index(i32 %axis) alwaysinline {
  switch i32 %axis, label %other [
    i32 0, label %x
    i32 1, label %y
    i32 2, label %z
  ]
x:
  %x.result = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  ret i32 %x.result
y:
  %y.result = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.y()
  ret i32 %y.result
z:
  %z.result = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.z()
  ret i32 %z.result
other:
  call void @tilefold_unknown_axis(i32 %axis)
  unreachable
}
define i32 @tilefold_grid_size(i32 %axis) alwaysinline {
  switch i32 %axis, label %other [
    i32 0, label %x
    i32 1, label %y
    i32 2, label %z
  ]
x:
  %x.result = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  ret i32 %x.result
y:
  %y.result = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.y()
  ret i32 %y.result
z:
  %z.result = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.z()
  ret i32 %z.result
other:
  call void @tilefold_unknown_axis(i32 %axis)
  unreachable
}

define void @tilefold_barrier() alwaysinline convergent {
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}
define void @tilefold_await_cluster() alwaysinline convergent {
  call void @llvm.nvvm.barrier.cluster.arrive.relaxed.aligned()
  call void @llvm.nvvm.barrier.cluster.wait.aligned()
  ret void
}
define void @tilefold_cluster_barrier() alwaysinline convergent {
  call void @llvm.nvvm.barrier.cluster.arrive.aligned()
  call void @llvm.nvvm.barrier.cluster.wait.aligned()
  ret void
}
define ptr @tilefold_cluster_address(ptr %own, i32 %rank) alwaysinline {
  %shared = addrspacecast ptr %own to ptr addrspace(3)
  %theirs = call ptr addrspace(7) @llvm.nvvm.mapa.shared.cluster(ptr addrspace(3) %shared, i32 %rank)
  %result = addrspacecast ptr addrspace(7) %theirs to ptr
  ret ptr %result
}
define void @tilefold_order_lanes() alwaysinline convergent {
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  ret void
}
define i32 @tilefold_shfl_bfly(i32 %members, i32 %word, i32 %mask) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 %members, i32 %word, i32 %mask, i32 31)
  ret i32 %result
}
define i32 @tilefold_shfl_idx(i32 %members, i32 %word, i32 %lane) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %members, i32 %word, i32 %lane, i32 31)
  ret i32 %result
}
define i32 @tilefold_shfl_up(i32 %members, i32 %word, i32 %distance) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.shfl.sync.up.i32(i32 %members, i32 %word, i32 %distance, i32 0)
  ret i32 %result
}
define i32 @tilefold_shfl_down(i32 %members, i32 %word, i32 %distance) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.shfl.sync.down.i32(i32 %members, i32 %word, i32 %distance, i32 31)
  ret i32 %result
}
define i32 @tilefold_vote_ballot(i32 %members, i32 %word) alwaysinline convergent {
  %yes = icmp ne i32 %word, 0
  %result = call i32 @llvm.nvvm.vote.ballot.sync(i32 %members, i1 %yes)
  ret i32 %result
}
define i32 @tilefold_vote_any(i32 %members, i32 %word) alwaysinline convergent {
  %yes = icmp ne i32 %word, 0
  %any = call i1 @llvm.nvvm.vote.any.sync(i32 %members, i1 %yes)
  %result = zext i1 %any to i32
  ret i32 %result
}
define i32 @tilefold_match_any(i32 %members, i32 %word) alwaysinline convergent {
  %result = call i32 @llvm.nvvm.match.any.sync.i32(i32 %members, i32 %word)
  ret i32 %result
}
define i32 @tilefold_match_all(i32 %members, i32 %word) alwaysinline convergent {
  %both = call { i32, i1 } @llvm.nvvm.match.all.sync.i32p(i32 %members, i32 %word)
  %all = extractvalue { i32, i1 } %both, 1
  %result = zext i1 %all to i32
  ret i32 %result
}
define i32 @tilefold_active_mask() alwaysinline convergent {
  %result = call i32 @llvm.nvvm.activemask()
  ret i32 %result
}
define i32 @tilefold_redux(i32 %members, i32 %word, i32 %operation) alwaysinline convergent {
  switch i32 %operation, label %other [
    i32 0, label %add
    i32 1, label %min
    i32 2, label %max
    i32 3, label %umin
    i32 4, label %umax
    i32 5, label %and
    i32 6, label %or
    i32 7, label %xor
  ]
add:
  %add.result = call i32 @llvm.nvvm.redux.sync.add(i32 %word, i32 %members)
  ret i32 %add.result
min:
  %min.result = call i32 @llvm.nvvm.redux.sync.min(i32 %word, i32 %members)
  ret i32 %min.result
max:
  %max.result = call i32 @llvm.nvvm.redux.sync.max(i32 %word, i32 %members)
  ret i32 %max.result
umin:
  %umin.result = call i32 @llvm.nvvm.redux.sync.umin(i32 %word, i32 %members)
  ret i32 %umin.result
umax:
  %umax.result = call i32 @llvm.nvvm.redux.sync.umax(i32 %word, i32 %members)
  ret i32 %umax.result
and:
  %and.result = call i32 @llvm.nvvm.redux.sync.and(i32 %word, i32 %members)
  ret i32 %and.result
or:
  %or.result = call i32 @llvm.nvvm.redux.sync.or(i32 %word, i32 %members)
  ret i32 %or.result
xor:
  %xor.result = call i32 @llvm.nvvm.redux.sync.xor(i32 %word, i32 %members)
  ret i32 %xor.result
other:
  call void @tilefold_unknown_operation(i32 %operation)
  unreachable
}

define void @tilefold_fence() alwaysinline {
  fence syncscope("device") acq_rel
  ret void
}

define float @tilefold_exp2_f32(float %x) alwaysinline {
  %result = call float @llvm.nvvm.ex2.approx.ftz.f32(float %x)
  ret float %result
}
define float @tilefold_log2_f32(float %x) alwaysinline {
  %result = call float @llvm.nvvm.lg2.approx.f(float %x)
  ret float %result
}
define float @tilefold_reciprocal_f32(float %x) alwaysinline {
  %result = call float @llvm.nvvm.rcp.approx.ftz.f(float %x)
  ret float %result
}
define i32 @tilefold_dot4_i8(i32 %a, i32 %b, i32 %sum) alwaysinline {
  %result = call i32 @llvm.nvvm.idp4a.s.s(i32 %a, i32 %b, i32 %sum)
  ret i32 %result
}
define i32 @tilefold_dot4_u8(i32 %a, i32 %b, i32 %sum) alwaysinline {
  %result = call i32 @llvm.nvvm.idp4a.u.u(i32 %a, i32 %b, i32 %sum)
  ret i32 %result
}
define float @tilefold_rsqrt_f32(float %x) alwaysinline {
  %result = call float @llvm.nvvm.rsqrt.approx.ftz.f(float %x)
  ret float %result
}
define i16 @tilefold_f32_to_e4m3x2(float %high, float %low) alwaysinline {
  %result = call i16 @llvm.nvvm.ff.to.e4m3x2.rn(float %high, float %low)
  ret i16 %result
}
define i32 @tilefold_maximum_f16x2(i32 %a, i32 %b) alwaysinline {
  %left = bitcast i32 %a to <2 x half>
  %right = bitcast i32 %b to <2 x half>
  %pair = call <2 x half> @llvm.maximum.v2f16(<2 x half> %left, <2 x half> %right)
  %result = bitcast <2 x half> %pair to i32
  ret i32 %result
}
define i32 @tilefold_minimum_f16x2(i32 %a, i32 %b) alwaysinline {
  %left = bitcast i32 %a to <2 x half>
  %right = bitcast i32 %b to <2 x half>
  %pair = call <2 x half> @llvm.minimum.v2f16(<2 x half> %left, <2 x half> %right)
  %result = bitcast <2 x half> %pair to i32
  ret i32 %result
}
define i32 @tilefold_maximum_bf16x2(i32 %a, i32 %b) alwaysinline {
  %left = bitcast i32 %a to <2 x bfloat>
  %right = bitcast i32 %b to <2 x bfloat>
  %pair = call <2 x bfloat> @llvm.maximum.v2bf16(<2 x bfloat> %left, <2 x bfloat> %right)
  %result = bitcast <2 x bfloat> %pair to i32
  ret i32 %result
}
define i32 @tilefold_minimum_bf16x2(i32 %a, i32 %b) alwaysinline {
  %left = bitcast i32 %a to <2 x bfloat>
  %right = bitcast i32 %b to <2 x bfloat>
  %pair = call <2 x bfloat> @llvm.minimum.v2bf16(<2 x bfloat> %left, <2 x bfloat> %right)
  %result = bitcast <2 x bfloat> %pair to i32
  ret i32 %result
}

; NVIDIA needs nothing between a product and its conversion.
define float @tilefold_apart(float %x) alwaysinline {
  ret float %x
}

; LLVM does not unroll a loop with a convergent call by a count that it does not know; the rest is for
; `ptxas`.
define void @tilefold_keep_rolled() alwaysinline convergent {
  call void asm sideeffect ".pragma \22nounroll\22;", ""() convergent nounwind willreturn memory(inaccessiblemem: readwrite)
  ret void
}

; No pass moves an `asm` with side effects, though it is empty.
define i64 @tilefold_afresh(i64 %number) alwaysinline {
  %is_constant = call i1 @llvm.is.constant.i64(i64 %number)
  br i1 %is_constant, label %constant, label %other
constant:
  ret i64 %number
other:
  %result = call i64 asm sideeffect "", "=l,0"(i64 %number) nounwind willreturn memory(inaccessiblemem: readwrite)
  ret i64 %result
}
