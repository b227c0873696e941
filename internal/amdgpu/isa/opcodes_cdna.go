package isa

import "fmt"

// A listing gives runs of consecutive opcodes, by the first number of each.
//
// An entry is a mnemonic, or "-" for a gap, or "a|b" where a family's first processor has a and its second b. The types in a
// mnemonic are those of its result and its sources. Where they are not, the entry goes on to list them:
// "v_ldexp_f64:f64,f64,i32". There "-" is no operand, "m64" a lane mask, "=" the result again and "k" the literal.
type listing map[int]string

// cdnaListings are for gfx942 and gfx90a.
var cdnaListings = map[Encoding]listing{
	SOP2: {
		0x00: `s_add_u32 s_sub_u32 s_add_i32 s_sub_i32 s_addc_u32 s_subb_u32 s_min_i32 s_min_u32 s_max_i32 s_max_u32
			s_cselect_b32 s_cselect_b64 s_and_b32 s_and_b64 s_or_b32 s_or_b64 s_xor_b32 s_xor_b64 s_andn2_b32 s_andn2_b64
			s_orn2_b32 s_orn2_b64 s_nand_b32 s_nand_b64 s_nor_b32 s_nor_b64 s_xnor_b32 s_xnor_b64
			s_lshl_b32 s_lshl_b64:b64,b64,u32 s_lshr_b32 s_lshr_b64:b64,b64,u32 s_ashr_i32 s_ashr_i64:i64,i64,u32
			s_bfm_b32 s_bfm_b64:b64,u32,u32 s_mul_i32 s_bfe_u32 s_bfe_i32 s_bfe_u64:u64,u64,u32 s_bfe_i64:i64,i64,u32
			- s_absdiff_i32 - s_mul_hi_u32 s_mul_hi_i32 s_lshl1_add_u32 s_lshl2_add_u32 s_lshl3_add_u32 s_lshl4_add_u32
			s_pack_ll_b32_b16:b32,b32,b32 s_pack_lh_b32_b16:b32,b32,b32 s_pack_hh_b32_b16:b32,b32,b32`,
	},
	SOPK: {
		0x00: `s_movk_i32 s_cmovk_i32 s_cmpk_eq_i32 s_cmpk_lg_i32 s_cmpk_gt_i32 s_cmpk_ge_i32 s_cmpk_lt_i32 s_cmpk_le_i32
			s_cmpk_eq_u32 s_cmpk_lg_u32 s_cmpk_gt_u32 s_cmpk_ge_u32 s_cmpk_lt_u32 s_cmpk_le_u32 s_addk_i32 s_mulk_i32
			- s_getreg_b32 s_setreg_b32 - s_setreg_imm32_b32:-,k`,
	},
	SOP1: {
		0x00: `s_mov_b32 s_mov_b64 s_cmov_b32 s_cmov_b64 s_not_b32 s_not_b64 - - s_brev_b32 s_brev_b64
			s_bcnt0_i32_b32 s_bcnt0_i32_b64 s_bcnt1_i32_b32 s_bcnt1_i32_b64 s_ff0_i32_b32 s_ff0_i32_b64
			s_ff1_i32_b32 s_ff1_i32_b64 s_flbit_i32_b32 s_flbit_i32_b64 s_flbit_i32 s_flbit_i32_i64
			s_sext_i32_i8 s_sext_i32_i16:i32,i32 s_bitset0_b32 s_bitset0_b64:b64,u32 s_bitset1_b32 s_bitset1_b64:b64,u32
			s_getpc_b64:b64 s_setpc_b64:-,b64 s_swappc_b64 -
			s_and_saveexec_b64 s_or_saveexec_b64 s_xor_saveexec_b64 s_andn2_saveexec_b64 s_orn2_saveexec_b64
			s_nand_saveexec_b64 s_nor_saveexec_b64 s_xnor_saveexec_b64`,
		0x30: `s_abs_i32 - s_set_gpr_idx_idx:-,b32 s_andn1_saveexec_b64 s_orn1_saveexec_b64`,
	},
	SOPC: {
		0x00: `s_cmp_eq_i32 s_cmp_lg_i32 s_cmp_gt_i32 s_cmp_ge_i32 s_cmp_lt_i32 s_cmp_le_i32
			s_cmp_eq_u32 s_cmp_lg_u32 s_cmp_gt_u32 s_cmp_ge_u32 s_cmp_lt_u32 s_cmp_le_u32
			s_bitcmp0_b32 s_bitcmp1_b32 s_bitcmp0_b64:-,b64,u32 s_bitcmp1_b64:-,b64,u32
			- s_set_gpr_idx_on:-,b32 s_cmp_eq_u64 s_cmp_lg_u64`,
	},
	SOPP: {
		0x00: `s_nop s_endpgm s_branch - s_cbranch_scc0 s_cbranch_scc1 s_cbranch_vccz s_cbranch_vccnz
			s_cbranch_execz s_cbranch_execnz s_barrier - s_waitcnt - s_sleep s_setprio - - s_trap s_icache_inv`,
		0x1c: `s_set_gpr_idx_off`,
	},
	SMEM: {
		0x00: `s_load_dword s_load_dwordx2 s_load_dwordx4 s_load_dwordx8 s_load_dwordx16`,
		0x20: `s_dcache_inv s_dcache_wb s_dcache_inv_vol s_dcache_wb_vol`,
	},
	VOP2: {
		0x00: `v_cndmask_b32:b32,b32,b32,m64 v_add_f32 v_sub_f32 v_subrev_f32 v_fmac_f64:f64,f64,f64,= v_mul_f32
			v_mul_i32_i24 v_mul_hi_i32_i24 v_mul_u32_u24 v_mul_hi_u32_u24 v_min_f32 v_max_f32 v_min_i32 v_max_i32
			v_min_u32 v_max_u32 v_lshrrev_b32 v_ashrrev_i32 v_lshlrev_b32 v_and_b32 v_or_b32 v_xor_b32
			-|v_mac_f32:f32,f32,f32,=
			v_fmamk_f32:f32,f32,k,f32|v_madmk_f32:f32,f32,k,f32 v_fmaak_f32:f32,f32,f32,k|v_madak_f32:f32,f32,f32,k
			v_add_co_u32 v_sub_co_u32 v_subrev_co_u32
			v_addc_co_u32:u32,u32,u32,m64 v_subb_co_u32:u32,u32,u32,m64 v_subbrev_co_u32:u32,u32,u32,m64
			v_add_f16 v_sub_f16 v_subrev_f16 v_mul_f16
			v_mac_f16:f16,f16,f16,= v_madmk_f16:f16,f16,k,f16 v_madak_f16:f16,f16,f16,k
			v_add_u16 v_sub_u16 v_subrev_u16 v_mul_lo_u16 v_lshlrev_b16 v_lshrrev_b16 v_ashrrev_i16
			v_max_f16 v_min_f16 v_max_u16 v_max_i16 v_min_u16 v_min_i16 v_ldexp_f16:f16,f16,i16
			v_add_u32 v_sub_u32 v_subrev_u32 v_dot2c_f32_f16:f32,b32,b32,= v_dot2c_i32_i16:i32,b32,b32,=
			v_dot4c_i32_i8:i32,b32,b32,= v_dot8c_i32_i4:i32,b32,b32,= v_fmac_f32:f32,f32,f32,= - v_xnor_b32`,
	},
	VOP1: {
		0x00: `v_nop v_mov_b32 v_readfirstlane_b32 v_cvt_i32_f64 v_cvt_f64_i32 v_cvt_f32_i32 v_cvt_f32_u32
			v_cvt_u32_f32 v_cvt_i32_f32 - v_cvt_f16_f32 v_cvt_f32_f16 v_cvt_rpi_i32_f32 v_cvt_flr_i32_f32 -
			v_cvt_f32_f64 v_cvt_f64_f32 v_cvt_f32_ubyte0:f32,b32 v_cvt_f32_ubyte1:f32,b32 v_cvt_f32_ubyte2:f32,b32
			v_cvt_f32_ubyte3:f32,b32 v_cvt_u32_f64 v_cvt_f64_u32 v_trunc_f64 v_ceil_f64 v_rndne_f64 v_floor_f64
			v_fract_f32 v_trunc_f32 v_ceil_f32 v_rndne_f32 v_floor_f32 v_exp_f32 v_log_f32 v_rcp_f32 v_rcp_iflag_f32
			v_rsq_f32 v_rcp_f64 v_rsq_f64 v_sqrt_f32 v_sqrt_f64 v_sin_f32 v_cos_f32 v_not_b32 v_bfrev_b32
			v_ffbh_u32 v_ffbl_b32 v_ffbh_i32 v_frexp_exp_i32_f64 v_frexp_mant_f64 v_fract_f64
			v_frexp_exp_i32_f32 v_frexp_mant_f32`,
		0x38: `v_mov_b64|- v_cvt_f16_u16 v_cvt_f16_i16 v_cvt_u16_f16 v_cvt_i16_f16 v_rcp_f16 v_sqrt_f16 v_rsq_f16
			v_log_f16 v_exp_f16 v_frexp_mant_f16 v_frexp_exp_i16_f16 v_floor_f16 v_ceil_f16 v_trunc_f16 v_rndne_f16
			v_fract_f16 v_sin_f16 v_cos_f16`,
		0x51: `v_swap_b32 v_accvgpr_mov_b32`,
	},
	VOPC: cdnaComparisons(),
	VOP3: {
		0x1c1: `-|v_mad_f32 v_mad_i32_i24 v_mad_u32_u24 - - - - v_bfe_u32 v_bfe_i32 v_bfi_b32 v_fma_f32 v_fma_f64 -
			v_alignbit_b32 v_alignbyte_b32 v_min3_f32 v_min3_i32 v_min3_u32 v_max3_f32 v_max3_i32 v_max3_u32
			v_med3_f32 v_med3_i32 v_med3_u32 v_sad_u8 - v_sad_u16:u32,b32,b32,u32 v_sad_u32 -
			v_div_fixup_f32 v_div_fixup_f64 v_div_scale_f32 v_div_scale_f64 v_div_fmas_f32 v_div_fmas_f64`,
		0x1e8: `v_mad_u64_u32:u64,u32,u32,u64 v_mad_i64_i32:i64,i32,i32,i64 v_mad_legacy_f16 v_mad_legacy_u16
			v_mad_legacy_i16 v_perm_b32 v_fma_legacy_f16 v_div_fixup_legacy_f16 -
			v_mad_u32_u16:u32,u16,u16,u32 v_mad_i32_i16:i32,i16,i16,i32 v_xad_u32
			v_min3_f16 v_min3_i16 v_min3_u16 v_max3_f16 v_max3_i16 v_max3_u16 v_med3_f16 v_med3_i16 v_med3_u16
			v_lshl_add_u32 v_add_lshl_u32 v_add3_u32 v_lshl_or_b32 v_and_or_b32 v_or3_b32
			v_mad_f16 v_mad_u16 v_mad_i16 v_fma_f16 v_div_fixup_f16 v_lshl_add_u64:u64,u64,u32,u64|-`,
		0x280: `v_add_f64 v_mul_f64 v_min_f64 v_max_f64 v_ldexp_f64:f64,f64,i32 v_mul_lo_u32 v_mul_hi_u32 v_mul_hi_i32
			v_ldexp_f32:f32,f32,i32 v_readlane_b32 v_writelane_b32 v_bcnt_u32_b32 v_mbcnt_lo_u32_b32 v_mbcnt_hi_u32_b32 -
			v_lshlrev_b64:b64,u32,b64 v_lshrrev_b64:b64,u32,b64 v_ashrrev_i64:i64,u32,i64 - v_bfm_b32 - -
			v_cvt_pkrtz_f16_f32:b32,f32,f32 v_cvt_pk_u16_u32:b32,u32,u32 v_cvt_pk_i16_i32:b32,i32,i32 - - -
			v_add_i32 v_sub_i32 v_add_i16 v_sub_i16 v_pack_b32_f16 v_mul_legacy_f32`,
	},
	VOP3P: {
		0x00: `v_pk_mad_i16:i16,i16,i16,i16 v_pk_mul_lo_u16 v_pk_add_i16 v_pk_sub_i16 v_pk_lshlrev_b16 v_pk_lshrrev_b16
			v_pk_ashrrev_i16 v_pk_max_i16 v_pk_min_i16 v_pk_mad_u16:u16,u16,u16,u16 v_pk_add_u16 v_pk_sub_u16
			v_pk_max_u16 v_pk_min_u16 v_pk_fma_f16:f16,f16,f16,f16 v_pk_add_f16 v_pk_mul_f16 v_pk_min_f16 v_pk_max_f16`,
		0x20: `v_fma_mix_f32:f32,f32,f32,f32 v_fma_mixlo_f16:f16,f32,f32,f32 v_fma_mixhi_f16:f16,f32,f32,f32
			v_dot2_f32_f16:f32,b32,b32,f32 - - v_dot2_i32_i16:i32,b32,b32,i32 v_dot2_u32_u16:u32,b32,b32,u32
			v_dot4_i32_i8:i32,b32,b32,i32 v_dot4_u32_u8:u32,b32,b32,u32 v_dot8_i32_i4:i32,b32,b32,i32
			v_dot8_u32_u4:u32,b32,b32,u32`,
		0x30: `v_pk_fma_f32:f32,f32,f32,f32 v_pk_mul_f32 v_pk_add_f32 v_pk_mov_b32`,
		0x3e: `v_mfma_f32_16x16x8_xf32|- v_mfma_f32_32x32x4_xf32|-`,
		0x44: `v_mfma_f32_32x32x2_f32|v_mfma_f32_32x32x2f32 v_mfma_f32_16x16x4_f32|v_mfma_f32_16x16x4f32`,
		0x4c: `v_mfma_f32_32x32x8_f16|v_mfma_f32_32x32x8f16 v_mfma_f32_16x16x16_f16|v_mfma_f32_16x16x16f16`,
		0x54: `-|v_mfma_i32_32x32x8i8 -|v_mfma_i32_16x16x16i8 v_mfma_i32_32x32x16_i8|- v_mfma_i32_16x16x32_i8|-
			v_accvgpr_read_b32:b32,b32 v_accvgpr_write_b32:b32,b32`,
		0x60: `v_mfma_f32_32x32x8_bf16|- v_mfma_f32_16x16x16_bf16|-`,
		0x66: `-|v_mfma_f32_32x32x8bf16_1k -|v_mfma_f32_16x16x16bf16_1k`,
		0x6c: `-|v_mfma_f32_32x32x4bf16 -|v_mfma_f32_16x16x8bf16 v_mfma_f64_16x16x4_f64|v_mfma_f64_16x16x4f64`,
		0x70: `v_mfma_f32_16x16x32_bf8_bf8|- v_mfma_f32_16x16x32_bf8_fp8|- v_mfma_f32_16x16x32_fp8_bf8|- v_mfma_f32_16x16x32_fp8_fp8|-
			v_mfma_f32_32x32x16_bf8_bf8|- v_mfma_f32_32x32x16_bf8_fp8|- v_mfma_f32_32x32x16_fp8_bf8|- v_mfma_f32_32x32x16_fp8_fp8|-`,
	},
	DS: {
		0x00: `ds_add_u32 ds_sub_u32 ds_rsub_u32 ds_inc_u32 ds_dec_u32 ds_min_i32 ds_max_i32 ds_min_u32 ds_max_u32
			ds_and_b32 ds_or_b32 ds_xor_b32 - ds_write_b32 ds_write2_b32 ds_write2st64_b32 ds_cmpst_b32 -
			ds_min_f32 ds_max_f32 - ds_add_f32 - ds_pk_add_f16|- ds_pk_add_bf16|-`,
		0x1e: `ds_write_b8 ds_write_b16 ds_add_rtn_u32 ds_sub_rtn_u32 ds_rsub_rtn_u32 ds_inc_rtn_u32 ds_dec_rtn_u32
			ds_min_rtn_i32 ds_max_rtn_i32 ds_min_rtn_u32 ds_max_rtn_u32 ds_and_rtn_b32 ds_or_rtn_b32 ds_xor_rtn_b32 -
			ds_wrxchg_rtn_b32 - - ds_cmpst_rtn_b32 - ds_min_rtn_f32 ds_max_rtn_f32 - ds_add_rtn_f32
			ds_read_b32 ds_read2_b32 ds_read2st64_b32 ds_read_i8 ds_read_u8 ds_read_i16 ds_read_u16
			ds_swizzle_b32 ds_permute_b32 ds_bpermute_b32`,
		0x40: `ds_add_u64 ds_sub_u64 ds_rsub_u64 ds_inc_u64 ds_dec_u64 ds_min_i64 ds_max_i64 ds_min_u64 ds_max_u64
			ds_and_b64 ds_or_b64 ds_xor_b64 - ds_write_b64 ds_write2_b64 ds_write2st64_b64 ds_cmpst_b64 -
			ds_min_f64 ds_max_f64 ds_write_b8_d16_hi ds_write_b16_d16_hi ds_read_u8_d16 ds_read_u8_d16_hi
			ds_read_i8_d16 ds_read_i8_d16_hi ds_read_u16_d16 ds_read_u16_d16_hi ds_add_f64`,
		0x60: `ds_add_rtn_u64 ds_sub_rtn_u64 ds_rsub_rtn_u64 ds_inc_rtn_u64 ds_dec_rtn_u64 ds_min_rtn_i64 ds_max_rtn_i64
			ds_min_rtn_u64 ds_max_rtn_u64 ds_and_rtn_b64 ds_or_rtn_b64 ds_xor_rtn_b64 - ds_wrxchg_rtn_b64 - -
			ds_cmpst_rtn_b64 - ds_min_rtn_f64 ds_max_rtn_f64 - - ds_read_b64 ds_read2_b64 ds_read2st64_b64 - - -
			ds_add_rtn_f64`,
		0xb7: `ds_pk_add_rtn_f16|- ds_pk_add_rtn_bf16|-`,
		0xde: `ds_write_b96 ds_write_b128`,
		0xfe: `ds_read_b96 ds_read_b128`,
	},
	Flat:    {0x10: prefixed("flat_", transfers), 0x40: prefixed("flat_atomic_", atomics), 0x4d: `flat_atomic_add_f32|- flat_atomic_pk_add_f16|-`},
	Global:  {0x10: prefixed("global_", transfers), 0x40: prefixed("global_atomic_", atomics), 0x4d: `global_atomic_add_f32 global_atomic_pk_add_f16`},
	Scratch: {0x10: prefixed("scratch_", transfers)},
	MUBUF: {
		0x10: prefixed("buffer_", transfers),
		0x28: `buffer_wbl2 buffer_inv|buffer_invl2`,
		0x3e: `buffer_wbinvl1 buffer_wbinvl1_vol`,
	},
}

const transfers = `load_ubyte load_sbyte load_ushort load_sshort load_dword load_dwordx2 load_dwordx3 load_dwordx4
	store_byte store_byte_d16_hi store_short store_short_d16_hi store_dword store_dwordx2 store_dwordx3 store_dwordx4
	load_ubyte_d16 load_ubyte_d16_hi load_sbyte_d16 load_sbyte_d16_hi load_short_d16 load_short_d16_hi`

const atomics = `swap cmpswap add sub smin umin smax umax and or xor inc dec
	- - add_f64 min_f64 max_f64 pk_add_bf16|- - - - - - - - - - - - - -
	swap_x2 cmpswap_x2 add_x2 sub_x2 smin_x2 umin_x2 smax_x2 umax_x2 and_x2 or_x2 xor_x2 inc_x2 dec_x2`

func cdnaComparisons() listing {
	runs := listing{}
	for x, prefix := range []string{"v_cmp_", "v_cmpx_"} {
		for i, t := range []string{"f32", "f64", "f16"} {
			runs[0x10+2*i+x] = fmt.Sprintf("%sclass_%s:-,%[2]s,b32", prefix, t)
		}
		for first, t := range map[int]string{
			0x20: "f16", 0x40: "f32", 0x60: "f64", 0xa0: "i16", 0xa8: "u16", 0xc0: "i32", 0xc8: "u32", 0xe0: "i64", 0xe8: "u64",
		} {
			for i, condition := range conditionsOf(t) {
				runs[first+0x10*x+i] = prefix + condition + "_" + t
			}
		}
	}
	return runs
}
