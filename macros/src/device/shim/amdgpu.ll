; AMD's primitives. Each `switch` is on a constant, and gives an instruction its immediate operand.
; Any other value calls a function that nothing defines, which the build reports.

; A block's shared memory, whose size is given at launch. There is no other, so it starts at zero.
@tilefold_shared = external addrspace(3) global [0 x i8], align 16, !absolute_symbol !{i32 0, i32 1}

define i32 @tilefold_thread_id() alwaysinline {
  %result = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %result
}
define i32 @tilefold_block_index(i32 %axis) alwaysinline {
  switch i32 %axis, label %other [
    i32 0, label %x
    i32 1, label %y
    i32 2, label %z
  ]
x:
  %x.result = call i32 @llvm.amdgcn.workgroup.id.x()
  ret i32 %x.result
y:
  %y.result = call i32 @llvm.amdgcn.workgroup.id.y()
  ret i32 %y.result
z:
  %z.result = call i32 @llvm.amdgcn.workgroup.id.z()
  ret i32 %z.result
other:
  call void @tilefold_unknown_axis(i32 %axis)
  unreachable
}
; The HSA dispatch packet has the block's size from byte 4 on, and the grid's, in threads, from 12.
define i32 @tilefold_grid_size(i32 %axis) alwaysinline {
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %block.at = getelementptr [2 x i16], ptr addrspace(4) %packet, i32 1, i32 %axis
  %grid.at = getelementptr [3 x i32], ptr addrspace(4) %packet, i32 1, i32 %axis
  %narrow = load i16, ptr addrspace(4) %block.at
  %block = zext i16 %narrow to i32
  %grid = load i32, ptr addrspace(4) %grid.at
  %result = udiv i32 %grid, %block
  ret i32 %result
}

; Rust's own fence has system scope, and would write back L2.
define void @tilefold_barrier() alwaysinline convergent {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

; There are no clusters. A kernel that needs them traps before it gets to any of these.
define void @tilefold_await_cluster() alwaysinline {
  ret void
}
define void @tilefold_cluster_barrier() alwaysinline {
  ret void
}
define ptr @tilefold_cluster_address(ptr %own, i32 %rank) alwaysinline {
  ret ptr %own
}

define void @tilefold_order_lanes() alwaysinline convergent {
  fence syncscope("wavefront") release
  call void @llvm.amdgcn.wave.barrier()
  fence syncscope("wavefront") acquire
  ret void
}

; With `bound_ctrl`, LLVM can fold the move into the instruction that uses it.
define i32 @tilefold_dpp(i32 %word, i32 %control) alwaysinline convergent {
  switch i32 %control, label %other [
    i32 177, label %quad_xor1
    i32 78, label %quad_xor2
    i32 296, label %row_ror8
    i32 321, label %row_half_mirror
    i32 322, label %row_bcast15
    i32 323, label %row_bcast31
    i32 356, label %row_xmask4
    i32 360, label %row_xmask8
  ]
quad_xor1:
  %quad_xor1.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 177, i32 15, i32 15, i1 true)
  ret i32 %quad_xor1.result
quad_xor2:
  %quad_xor2.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 78, i32 15, i32 15, i1 true)
  ret i32 %quad_xor2.result
row_ror8:
  %row_ror8.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 296, i32 15, i32 15, i1 true)
  ret i32 %row_ror8.result
row_half_mirror:
  %row_half_mirror.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 321, i32 15, i32 15, i1 true)
  ret i32 %row_half_mirror.result
row_bcast15:
  %row_bcast15.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 322, i32 15, i32 15, i1 true)
  ret i32 %row_bcast15.result
row_bcast31:
  %row_bcast31.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 323, i32 15, i32 15, i1 true)
  ret i32 %row_bcast31.result
row_xmask4:
  %row_xmask4.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 356, i32 15, i32 15, i1 true)
  ret i32 %row_xmask4.result
row_xmask8:
  %row_xmask8.result = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %word, i32 360, i32 15, i32 15, i1 true)
  ret i32 %row_xmask8.result
other:
  call void @tilefold_unknown_control(i32 %control)
  unreachable
}
define i32 @tilefold_permlanex16(i32 %word) alwaysinline convergent {
  %result = call i32 @llvm.amdgcn.permlanex16.i32(i32 poison, i32 %word, i32 u0x76543210, i32 u0xfedcba98, i1 false, i1 true)
  ret i32 %result
}
; The upper lanes of the first operand trade places with the lower lanes of the second.
define i32 @tilefold_permlane16_swap(i32 %word) alwaysinline convergent {
  %both = call { i32, i32 } @llvm.amdgcn.permlane16.swap(i32 %word, i32 %word, i1 false, i1 false)
  %first = extractvalue { i32, i32 } %both, 0
  %second = extractvalue { i32, i32 } %both, 1
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %side = and i32 %thread, 16
  %lower = icmp eq i32 %side, 0
  %result = select i1 %lower, i32 %second, i32 %first
  ret i32 %result
}
define i32 @tilefold_permlane32_swap(i32 %word) alwaysinline convergent {
  %both = call { i32, i32 } @llvm.amdgcn.permlane32.swap(i32 %word, i32 %word, i1 false, i1 false)
  %first = extractvalue { i32, i32 } %both, 0
  %second = extractvalue { i32, i32 } %both, 1
  %thread = call i32 @llvm.amdgcn.workitem.id.x()
  %side = and i32 %thread, 32
  %lower = icmp eq i32 %side, 0
  %result = select i1 %lower, i32 %second, i32 %first
  ret i32 %result
}
define i32 @tilefold_swizzle(i32 %word, i32 %control) alwaysinline convergent {
  switch i32 %control, label %other [
    i32 4127, label %xor4
    i32 16415, label %xor16
  ]
xor4:
  %xor4.result = call i32 @llvm.amdgcn.ds.swizzle(i32 %word, i32 4127)
  ret i32 %xor4.result
xor16:
  %xor16.result = call i32 @llvm.amdgcn.ds.swizzle(i32 %word, i32 16415)
  ret i32 %xor16.result
other:
  call void @tilefold_unknown_control(i32 %control)
  unreachable
}
define i32 @tilefold_bpermute(i32 %word, i32 %address) alwaysinline convergent {
  %result = call i32 @llvm.amdgcn.ds.bpermute(i32 %address, i32 %word)
  ret i32 %result
}
define i32 @tilefold_readlane(i32 %word, i32 %lane) alwaysinline convergent {
  %result = call i32 @llvm.amdgcn.readlane.i32(i32 %word, i32 %lane)
  ret i32 %result
}
; On 32 lanes the upper half is zero.
define i64 @tilefold_ballot(i32 %word) alwaysinline convergent {
  %yes = icmp ne i32 %word, 0
  %result = call i64 @llvm.amdgcn.ballot.i64(i1 %yes)
  ret i64 %result
}

; LLVM reads a uniform address through the scalar cache, which no fence invalidates, unless a write may
; come first. It does not count a fence as one, but it does count the `asm`.
define void @tilefold_fence() alwaysinline {
  fence syncscope("agent") acq_rel
  call void asm sideeffect "", "~{memory}"() nounwind
  ret void
}

define float @tilefold_exp2_f32(float %x) alwaysinline {
  %result = call float @llvm.amdgcn.exp2.f32(float %x)
  ret float %result
}
define float @tilefold_log2_f32(float %x) alwaysinline {
  %result = call float @llvm.log2.f32(float %x)
  ret float %result
}
define float @tilefold_reciprocal_f32(float %x) alwaysinline {
  %result = call float @llvm.amdgcn.rcp.f32(float %x)
  ret float %result
}
define i32 @tilefold_dot4_i8(i32 %a, i32 %b, i32 %sum) alwaysinline {
  %result = call i32 @llvm.amdgcn.sdot4(i32 %a, i32 %b, i32 %sum, i1 false)
  ret i32 %result
}
define i32 @tilefold_dot4_u8(i32 %a, i32 %b, i32 %sum) alwaysinline {
  %result = call i32 @llvm.amdgcn.udot4(i32 %a, i32 %b, i32 %sum, i1 false)
  ret i32 %result
}
define float @tilefold_rsqrt_f32(float %x) alwaysinline {
  %result = call float @llvm.amdgcn.rsq.f32(float %x)
  ret float %result
}
define i64 @tilefold_fma_f32x2(float %a0, float %a1, float %b0, float %b1, float %c0, float %c1) alwaysinline {
  %a.half = insertelement <2 x float> poison, float %a0, i32 0
  %a = insertelement <2 x float> %a.half, float %a1, i32 1
  %b.half = insertelement <2 x float> poison, float %b0, i32 0
  %b = insertelement <2 x float> %b.half, float %b1, i32 1
  %c.half = insertelement <2 x float> poison, float %c0, i32 0
  %c = insertelement <2 x float> %c.half, float %c1, i32 1
  %both = call <2 x float> @llvm.fma.v2f32(<2 x float> %a, <2 x float> %b, <2 x float> %c)
  %result = bitcast <2 x float> %both to i64
  ret i64 %result
}
; Eight instructions where LLVM's rounding takes twelve, for a NaN whose upper half is a NaN too. To
; round a half is to keep it or to add one. That spoils only 0x7fff and 0xffff, which wrap, and the
; signed and the unsigned maximum each restore one of them.
define i32 @tilefold_quiet_f32_to_bf16x2(float %low, float %high) alwaysinline {
  %low.bits = bitcast float %low to i32
  %low.upper = lshr i32 %low.bits, 16
  %low.odd = and i32 %low.upper, 1
  %low.half = add i32 %low.odd, u0x7fff
  %low.rounded = add i32 %low.bits, %low.half
  %high.bits = bitcast float %high to i32
  %high.upper = lshr i32 %high.bits, 16
  %high.odd = and i32 %high.upper, 1
  %high.half = add i32 %high.odd, u0x7fff
  %high.rounded = add i32 %high.bits, %high.half
  %rounded.word = call i32 @llvm.amdgcn.perm(i32 %high.rounded, i32 %low.rounded, i32 u0x07060302)
  %cut.word = call i32 @llvm.amdgcn.perm(i32 %high.bits, i32 %low.bits, i32 u0x07060302)
  %rounded = bitcast i32 %rounded.word to <2 x i16>
  %cut = bitcast i32 %cut.word to <2 x i16>
  %signed = call <2 x i16> @llvm.smax.v2i16(<2 x i16> %rounded, <2 x i16> %cut)
  %both = call <2 x i16> @llvm.umax.v2i16(<2 x i16> %signed, <2 x i16> %cut)
  %result = bitcast <2 x i16> %both to i32
  ret i32 %result
}

; Hides a value's origin, at no cost. LLVM would join a product and its conversion to f16 into
; `v_fma_mix`, which turns -0 into +0; and `llvm.arithmetic.fence` crashes it on a uniform value.
define float @tilefold_apart(float %x) alwaysinline {
  %result = call float asm "", "=v,0"(float %x) nounwind willreturn memory(none)
  ret float %result
}

; For AMD, LLVM unrolls no loop by a count that it does not know.
define void @tilefold_keep_rolled() alwaysinline {
  ret void
}

; No pass moves an `asm` with side effects, though it is empty.
define i64 @tilefold_afresh(i64 %number) alwaysinline {
  %is_constant = call i1 @llvm.is.constant.i64(i64 %number)
  br i1 %is_constant, label %constant, label %other
constant:
  ret i64 %number
other:
  %result = call i64 asm sideeffect "", "=v,0"(i64 %number) nounwind willreturn memory(inaccessiblemem: readwrite)
  ret i64 %result
}
