package isa

import "strings"

// rdnaListings are for gfx11 and gfx12. An entry whose common name CDNA has too takes the types that are listed there.
var rdnaListings = map[Encoding]listing{
	SOP2: {
		0x00: `s_add_u32|s_add_co_u32 s_sub_u32|s_sub_co_u32 s_add_i32|s_add_co_i32 s_sub_i32|s_sub_co_i32
			s_addc_u32|s_add_co_ci_u32 s_subb_u32|s_sub_co_ci_u32 s_absdiff_i32 -
			s_lshl_b32 s_lshl_b64 s_lshr_b32 s_lshr_b64 s_ashr_i32 s_ashr_i64 s_lshl1_add_u32 s_lshl2_add_u32 s_lshl3_add_u32
			s_lshl4_add_u32 s_min_i32 s_min_u32 s_max_i32 s_max_u32 s_and_b32 s_and_b64 s_or_b32 s_or_b64 s_xor_b32 s_xor_b64
			s_nand_b32 s_nand_b64 s_nor_b32 s_nor_b64 s_xnor_b32 s_xnor_b64 s_and_not1_b32 s_and_not1_b64 s_or_not1_b32
			s_or_not1_b64 s_bfe_u32 s_bfe_i32 s_bfe_u64 s_bfe_i64 s_bfm_b32 s_bfm_b64 s_mul_i32 s_mul_hi_u32 s_mul_hi_i32 -
			s_cselect_b32 s_cselect_b64 s_pack_ll_b32_b16 s_pack_lh_b32_b16 s_pack_hh_b32_b16 s_pack_hl_b32_b16:b32,b32,b32`,
		0x40: fromGFX12(`s_add_f32 s_sub_f32 s_min_num_f32 s_max_num_f32 s_mul_f32 s_fmaak_f32:f32,f32,f32,k
			s_fmamk_f32:f32,f32,k,f32 s_fmac_f32:f32,f32,f32,= s_cvt_pk_rtz_f16_f32:b32,f32,f32 s_add_f16 s_sub_f16
			s_min_num_f16 s_max_num_f16 s_mul_f16 s_fmac_f16:f16,f16,f16,= s_minimum_f32 s_maximum_f32 s_minimum_f16
			s_maximum_f16 s_add_nc_u64 s_sub_nc_u64 s_mul_u64`),
	},
	SOPK: {
		0x00: `s_movk_i32 - s_cmovk_i32`,
		0x03: onlyGFX11(`s_cmpk_eq_i32 s_cmpk_lg_i32 s_cmpk_gt_i32 s_cmpk_ge_i32 s_cmpk_lt_i32 s_cmpk_le_i32
			s_cmpk_eq_u32 s_cmpk_lg_u32 s_cmpk_gt_u32 s_cmpk_ge_u32 s_cmpk_lt_u32 s_cmpk_le_u32`),
		0x0f: `s_addk_i32|s_addk_co_i32 s_mulk_i32 s_getreg_b32 s_setreg_b32 s_setreg_imm32_b32`,
		0x18: `s_waitcnt_vscnt:b32|-`,
	},
	SOP1: {
		0x00: `s_mov_b32 s_mov_b64 s_cmov_b32 s_cmov_b64 s_brev_b32 s_brev_b64 - - s_ctz_i32_b32 s_ctz_i32_b64 s_clz_i32_u32
			s_clz_i32_u64 s_cls_i32 s_cls_i32_i64 s_sext_i32_i8 s_sext_i32_i16 s_bitset0_b32 s_bitset0_b64 s_bitset1_b32
			s_bitset1_b64 - s_abs_i32 s_bcnt0_i32_b32 s_bcnt0_i32_b64 s_bcnt1_i32_b32 s_bcnt1_i32_b64 - - - - s_not_b32 s_not_b64
			s_and_saveexec_b32 - s_or_saveexec_b32 - s_xor_saveexec_b32 - s_nand_saveexec_b32 - s_nor_saveexec_b32 -
			s_xnor_saveexec_b32 - s_and_not0_saveexec_b32 - s_or_not0_saveexec_b32 - s_and_not1_saveexec_b32 -
			s_or_not1_saveexec_b32`,
		0x47: `s_getpc_b64 s_setpc_b64 s_swappc_b64`,
		0x4e: `-|s_barrier_signal:-,b32`,
		0x60: fromGFX12(`s_ceil_f32 s_floor_f32 s_trunc_f32 s_rndne_f32 s_cvt_f32_i32 s_cvt_f32_u32 s_cvt_i32_f32 s_cvt_u32_f32
			s_cvt_f16_f32 s_cvt_f32_f16 s_cvt_hi_f32_f16 s_ceil_f16 s_floor_f16 s_trunc_f16 s_rndne_f16`),
	},
	SOPC: {
		0x00: `s_cmp_eq_i32 s_cmp_lg_i32 s_cmp_gt_i32 s_cmp_ge_i32 s_cmp_lt_i32 s_cmp_le_i32
			s_cmp_eq_u32 s_cmp_lg_u32 s_cmp_gt_u32 s_cmp_ge_u32 s_cmp_lt_u32 s_cmp_le_u32
			s_bitcmp0_b32 s_bitcmp1_b32 s_bitcmp0_b64 s_bitcmp1_b64 s_cmp_eq_u64 s_cmp_lg_u64`,
		0x41: fromGFX12(comparing("s_cmp_", "f32")), 0x51: fromGFX12(comparing("s_cmp_", "f16")),
	},
	SOPP: {
		0x00: `s_nop - - s_sleep s_set_inst_prefetch_distance|- s_clause - s_delay_alu s_waitcnt_depctr|s_wait_alu s_waitcnt|-`,
		0x10: `s_trap - s_denorm_mode - -|s_barrier_wait`,
		0x1f: `s_code_end s_branch s_cbranch_scc0 s_cbranch_scc1 s_cbranch_vccz s_cbranch_vccnz s_cbranch_execz s_cbranch_execnz`,
		0x30: `s_endpgm - - - - s_setprio s_sendmsg - - - - - s_icache_inv s_barrier|-`,
		0x40: fromGFX12(`s_wait_loadcnt s_wait_storecnt s_wait_samplecnt s_wait_bvhcnt s_wait_expcnt -
			s_wait_dscnt s_wait_kmcnt s_wait_loadcnt_dscnt s_wait_storecnt_dscnt`),
	},
	SMEM: {
		0x00: `s_load_b32 s_load_b64 s_load_b128 s_load_b256 s_load_b512 -|s_load_b96`,
		0x08: fromGFX12(`s_load_i8 s_load_u8 s_load_i16 s_load_u16`),
		0x20: `s_gl1_inv|- s_dcache_inv`,
	},
	VOP2: {
		0x01: `v_cndmask_b32 v_dot2acc_f32_f16|v_add_f64 v_add_f32 v_sub_f32 v_subrev_f32 -|v_mul_f64 v_mul_dx9_zero_f32
			v_mul_f32 v_mul_i32_i24 v_mul_hi_i32_i24 v_mul_u32_u24 v_mul_hi_u32_u24 -|v_min_num_f64 -|v_max_num_f64
			v_min_f32|- v_max_f32|- v_min_i32 v_max_i32 v_min_u32 v_max_u32 -|v_min_num_f32 -|v_max_num_f32 -
			v_lshlrev_b32 v_lshrrev_b32 v_ashrrev_i32 v_and_b32 v_or_b32 v_xor_b32 v_xnor_b32 -|v_lshlrev_b64
			v_add_co_ci_u32 v_sub_co_ci_u32 v_subrev_co_ci_u32 - - v_add_nc_u32 v_sub_nc_u32 v_subrev_nc_u32`,
		0x2b: `v_fmac_f32 v_fmamk_f32 v_fmaak_f32 - v_cvt_pk_rtz_f16_f32 -|v_min_num_f16 -|v_max_num_f16 v_add_f16 v_sub_f16
			v_subrev_f16 v_mul_f16 v_fmac_f16:f16,f16,f16,= v_fmamk_f16:f16,f16,k,f16 v_fmaak_f16:f16,f16,f16,k
			v_max_f16|- v_min_f16|- v_ldexp_f16`,
	},
	VOP1: {
		0x00: `v_nop v_mov_b32 v_readfirstlane_b32 v_cvt_i32_f64 v_cvt_f64_i32 v_cvt_f32_i32 v_cvt_f32_u32 v_cvt_u32_f32
			v_cvt_i32_f32 - v_cvt_f16_f32 v_cvt_f32_f16 v_cvt_nearest_i32_f32 v_cvt_floor_i32_f32 - v_cvt_f32_f64 v_cvt_f64_f32
			v_cvt_f32_ubyte0 v_cvt_f32_ubyte1 v_cvt_f32_ubyte2 v_cvt_f32_ubyte3 v_cvt_u32_f64 v_cvt_f64_u32
			v_trunc_f64 v_ceil_f64 v_rndne_f64 v_floor_f64 - v_mov_b16`,
		0x20: `v_fract_f32 v_trunc_f32 v_ceil_f32 v_rndne_f32 v_floor_f32 v_exp_f32 - v_log_f32 - - v_rcp_f32 v_rcp_iflag_f32 - -
			v_rsq_f32 v_rcp_f64 - v_rsq_f64 - v_sqrt_f32 v_sqrt_f64 v_sin_f32 v_cos_f32 v_not_b32 v_bfrev_b32 v_clz_i32_u32
			v_ctz_i32_b32 v_cls_i32 v_frexp_exp_i32_f64 v_frexp_mant_f64 v_fract_f64 v_frexp_exp_i32_f32 v_frexp_mant_f32 -
			v_movreld_b32 v_movrels_b32`,
		0x50: `v_cvt_f16_u16 v_cvt_f16_i16 v_cvt_u16_f16 v_cvt_i16_f16 v_rcp_f16 v_sqrt_f16 v_rsq_f16 v_log_f16 v_exp_f16
			v_frexp_mant_f16 v_frexp_exp_i16_f16 v_floor_f16 v_ceil_f16 v_trunc_f16 v_rndne_f16 v_fract_f16 v_sin_f16 v_cos_f16`,
		0x65: `v_swap_b32 - - - v_not_b16 v_cvt_i32_i16 v_cvt_u32_u16`,
	},
	VOPC: rdnaComparisons(),
	VOP3: {
		0x20a: `v_mad_i32_i24 v_mad_u32_u24 - - - - v_bfe_u32 v_bfe_i32 v_bfi_b32 v_fma_f32 v_fma_f64 - v_alignbit_b32
			v_alignbyte_b32 - v_min3_f32|- v_min3_i32 v_min3_u32 v_max3_f32|- v_max3_i32 v_max3_u32 v_med3_f32|- v_med3_i32
			v_med3_u32 v_sad_u8 - v_sad_u16 v_sad_u32 - v_div_fixup_f32 v_div_fixup_f64`,
		0x229: fromGFX12(`v_min3_num_f32 v_max3_num_f32 v_min3_num_f16 v_max3_num_f16 v_minimum3_f32 v_maximum3_f32
			v_minimum3_f16 v_maximum3_f16 v_med3_num_f32 v_med3_num_f16`),
		0x237: `v_div_fmas_f32 v_div_fmas_f64`,
		0x240: `v_xor3_b32 v_mad_u16 - - v_perm_b32 v_xad_u32 v_lshl_add_u32 v_add_lshl_u32 v_fma_f16 v_min3_f16|- v_min3_i16
			v_min3_u16 v_max3_f16|- v_max3_i16 v_max3_u16 v_med3_f16|- v_med3_i16 v_med3_u16 - v_mad_i16 v_div_fixup_f16
			v_add3_u32 v_lshl_or_b32 v_and_or_b32 v_or3_b32 v_mad_u32_u16 v_mad_i32_i16 v_permlane16_b32 v_permlanex16_b32
			v_cndmask_b16:b16,b16,b16,m64 v_maxmin_f32|- v_minmax_f32|- v_maxmin_f16|- v_minmax_f16|-
			v_maxmin_u32 v_minmax_u32 v_maxmin_i32 v_minmax_i32`,
		0x268: fromGFX12(`v_minmax_num_f32 v_maxmin_num_f32 v_minmax_num_f16 v_maxmin_num_f16
			v_minimummaximum_f32 v_maximumminimum_f32 v_minimummaximum_f16 v_maximumminimum_f16`),
		0x280: fromGFX12(`v_s_exp_f32:f32,f32 v_s_exp_f16:f16,f16 v_s_log_f32:f32,f32 v_s_log_f16:f16,f16 v_s_rcp_f32:f32,f32
			v_s_rcp_f16:f16,f16 v_s_rsq_f32:f32,f32 v_s_rsq_f16:f16,f16 v_s_sqrt_f32:f32,f32 v_s_sqrt_f16:f16,f16`),
		0x2fc: `v_div_scale_f32 v_div_scale_f64 v_mad_u64_u32|v_mad_co_u64_u32 v_mad_i64_i32|v_mad_co_i64_i32
			v_add_co_u32 v_sub_co_u32 v_subrev_co_u32 v_add_nc_u16 v_sub_nc_u16 v_mul_lo_u16 - - -
			v_max_u16 v_max_i16 v_min_u16 v_min_i16 v_add_nc_i16 v_sub_nc_i16 - - v_pack_b32_f16`,
		0x31c: `v_ldexp_f32 v_bfm_b32 v_bcnt_u32_b32 v_mbcnt_lo_u32_b32 v_mbcnt_hi_u32_b32 - - v_cvt_pk_u16_u32 v_cvt_pk_i16_i32
			v_sub_nc_i32 v_add_nc_i32 v_add_f64|- v_mul_f64|- v_min_f64|- v_max_f64|- v_ldexp_f64 v_mul_lo_u32 v_mul_hi_u32 v_mul_hi_i32`,
		0x338: `v_lshlrev_b16 v_lshrrev_b16 v_ashrrev_i16 - v_lshlrev_b64|- v_lshrrev_b64 v_ashrrev_i64 - - -|v_minimum_f64 -|v_maximum_f64`,
		0x360: `v_readlane_b32 v_writelane_b32 v_and_b16 v_or_b16 v_xor_b16`,
		0x365: fromGFX12(`v_minimum_f32 v_maximum_f32 v_minimum_f16 v_maximum_f16`),
	},
	VOP3P: {
		0x00: `v_pk_mad_i16 v_pk_mul_lo_u16 v_pk_add_i16 v_pk_sub_i16 v_pk_lshlrev_b16 v_pk_lshrrev_b16 v_pk_ashrrev_i16
			v_pk_max_i16 v_pk_min_i16 v_pk_mad_u16 v_pk_add_u16 v_pk_sub_u16 v_pk_max_u16 v_pk_min_u16 v_pk_fma_f16 v_pk_add_f16
			v_pk_mul_f16 v_pk_min_f16|- v_pk_max_f16|- v_dot2_f32_f16 - - v_dot4_i32_iu8:i32,b32,b32,i32 v_dot4_u32_u8`,
		0x1b: fromGFX12(`v_pk_min_num_f16 v_pk_max_num_f16 v_pk_minimum_f16 v_pk_maximum_f16`),
		0x20: `v_fma_mix_f32 v_fma_mixlo_f16 v_fma_mixhi_f16`,
		0x40: `v_wmma_f32_16x16x16_f16 v_wmma_f32_16x16x16_bf16 - - v_wmma_i32_16x16x16_iu8`,
		0x46: fromGFX12(`v_wmma_f32_16x16x16_fp8_fp8 v_wmma_f32_16x16x16_fp8_bf8 v_wmma_f32_16x16x16_bf8_fp8 v_wmma_f32_16x16x16_bf8_bf8`),
	},
	VOPD: {
		0x00: `v_dual_fmac_f32 v_dual_fmaak_f32 v_dual_fmamk_f32 v_dual_mul_f32 v_dual_add_f32 v_dual_sub_f32 v_dual_subrev_f32
			v_dual_mul_dx9_zero_f32 v_dual_mov_b32:b32,b32 v_dual_cndmask_b32 v_dual_max_f32|v_dual_max_num_f32
			v_dual_min_f32|v_dual_min_num_f32 v_dual_dot2acc_f32_f16|-`,
		0x10: `v_dual_add_nc_u32 v_dual_lshlrev_b32 v_dual_and_b32`,
	},
	DS: {
		0x00: `ds_add_u32 ds_sub_u32 ds_rsub_u32 ds_inc_u32 ds_dec_u32 ds_min_i32 ds_max_i32 ds_min_u32 ds_max_u32
			ds_and_b32 ds_or_b32 ds_xor_b32 - ds_store_b32 ds_store_2addr_b32 ds_store_2addr_stride64_b32 ds_cmpstore_b32 -
			ds_min_f32|ds_min_num_f32 ds_max_f32|ds_max_num_f32 - ds_add_f32`,
		0x1e: `ds_store_b8 ds_store_b16 ds_add_rtn_u32 ds_sub_rtn_u32 ds_rsub_rtn_u32 ds_inc_rtn_u32 ds_dec_rtn_u32
			ds_min_rtn_i32 ds_max_rtn_i32 ds_min_rtn_u32 ds_max_rtn_u32 ds_and_rtn_b32 ds_or_rtn_b32 ds_xor_rtn_b32 -
			ds_storexchg_rtn_b32 - - ds_cmpstore_rtn_b32 - ds_min_rtn_f32|ds_min_num_rtn_f32 ds_max_rtn_f32|ds_max_num_rtn_f32 -
			ds_swizzle_b32 ds_load_b32 ds_load_2addr_b32 ds_load_2addr_stride64_b32 ds_load_i8 ds_load_u8 ds_load_i16 ds_load_u16`,
		0x40: `ds_add_u64 ds_sub_u64 ds_rsub_u64 ds_inc_u64 ds_dec_u64 ds_min_i64 ds_max_i64 ds_min_u64 ds_max_u64
			ds_and_b64 ds_or_b64 ds_xor_b64 - ds_store_b64 ds_store_2addr_b64 ds_store_2addr_stride64_b64 ds_cmpstore_b64 -
			ds_min_f64|ds_min_num_f64 ds_max_f64|ds_max_num_f64`,
		0x60: `ds_add_rtn_u64 ds_sub_rtn_u64 ds_rsub_rtn_u64 ds_inc_rtn_u64 ds_dec_rtn_u64 ds_min_rtn_i64 ds_max_rtn_i64
			ds_min_rtn_u64 ds_max_rtn_u64 ds_and_rtn_b64 ds_or_rtn_b64 ds_xor_rtn_b64 - ds_storexchg_rtn_b64 - -
			ds_cmpstore_rtn_b64 - ds_min_rtn_f64|ds_min_num_rtn_f64 ds_max_rtn_f64|ds_max_num_rtn_f64 - -
			ds_load_b64 ds_load_2addr_b64 ds_load_2addr_stride64_b64 ds_add_rtn_f32`,
		0xa0: `ds_store_b8_d16_hi ds_store_b16_d16_hi ds_load_u8_d16 ds_load_u8_d16_hi ds_load_i8_d16 ds_load_i8_d16_hi
			ds_load_u16_d16 ds_load_u16_d16_hi`,
		0xb2: `ds_permute_b32 ds_bpermute_b32`,
		0xde: `ds_store_b96 ds_store_b128`,
		0xfe: `ds_load_b96 ds_load_b128`,
	},
	Flat: {0x10: prefixed("flat_", rdnaTransfers), 0x33: prefixed("flat_atomic_", rdnaAtomics)},
	Global: {
		0x10: prefixed("global_", rdnaTransfers), 0x2b: fromGFX12(`global_inv global_wb`), 0x33: prefixed("global_atomic_", rdnaAtomics),
	},
	Scratch: {0x10: prefixed("scratch_", rdnaTransfers)},
	MUBUF:   {0x2b: onlyGFX11(`buffer_gl0_inv buffer_gl1_inv`)},
}

const rdnaTransfers = `load_u8 load_i8 load_u16 load_i16 load_b32 load_b64 load_b96 load_b128
	store_b8 store_b16 store_b32 store_b64 store_b96 store_b128
	load_d16_u8 load_d16_i8 load_d16_b16 load_d16_hi_u8 load_d16_hi_i8 load_d16_hi_b16 store_d16_hi_b8 store_d16_hi_b16`

const rdnaAtomics = `swap_b32 cmpswap_b32 add_u32 sub_u32 - min_i32 min_u32 max_i32 max_u32 and_b32 or_b32 xor_b32 inc_u32 dec_u32
	swap_b64 cmpswap_b64 add_u64 sub_u64 min_i64 min_u64 max_i64 max_u64 and_b64 or_b64 xor_b64 inc_u64 dec_u64
	- - - min_f32|min_num_f32 max_f32|max_num_f32 - - - add_f32`

func onlyGFX11(run string) string { return strings.Join(strings.Fields(run), "|- ") + "|-" }
func fromGFX12(run string) string { return "-|" + strings.Join(strings.Fields(run), " -|") }

// comparing lists a type's conditions but the first and the last, never and always, which compilers have no use for.
func comparing(prefix, t string) string {
	conditions := conditionsOf(t)
	return prefix + strings.Join(conditions[1:len(conditions)-1], "_"+t+" "+prefix) + "_" + t
}

func rdnaComparisons() listing {
	const writingExec = 0x80
	runs := listing{}
	for offset, prefix := range map[int]string{0: "v_cmp_", writingExec: "v_cmpx_"} {
		runs[offset+0x7d] = prefixed(prefix, "class_f16 class_f32 class_f64")
		for first, t := range map[int]string{
			0x01: "f16", 0x11: "f32", 0x21: "f64", 0x31: "i16", 0x39: "u16", 0x41: "i32", 0x49: "u32", 0x51: "i64", 0x59: "u64",
		} {
			runs[offset+first] = comparing(prefix, t)
		}
	}
	return runs
}

// commonName undoes RDNA's renamings, so that an operation has one name on every processor.
func commonName(mnemonic string) string { return renamings.Replace(qualifiers.Replace(mnemonic)) }

var qualifiers = strings.NewReplacer("v_dual_", "v_", "_nc_", "_", "_num_", "_")

var renamings = strings.NewReplacer(
	"s_add_co_ci_", "s_addc_", "s_sub_co_ci_", "s_subb_", "s_add_co_", "s_add_", "s_sub_co_", "s_sub_", "s_addk_co_", "s_addk_",
	"v_add_co_ci_", "v_addc_co_", "v_sub_co_ci_", "v_subb_co_", "v_subrev_co_ci_", "v_subbrev_co_", "v_mad_co_", "v_mad_",
	"_and_not0", "_andn1", "_and_not1", "_andn2", "_or_not0", "_orn1", "_or_not1", "_orn2",
	"s_ctz_", "s_ff1_", "s_clz_i32_u", "s_flbit_i32_b", "s_cls_", "s_flbit_",
	"v_ctz_i32_", "v_ffbl_", "v_clz_i32_", "v_ffbh_", "v_cls_", "v_ffbh_",
	"_cvt_nearest_", "_cvt_rpi_", "_cvt_floor_", "_cvt_flr_", "_cvt_pk_rtz_", "_cvt_pkrtz_",
	"_dx9_zero_", "_legacy_", "_dot2acc_", "_dot2c_", "s_waitcnt_depctr", "s_wait_alu",
	"ds_load_2addr_stride64", "ds_read2st64", "ds_load_2addr", "ds_read2", "ds_load", "ds_read", "ds_storexchg", "ds_wrxchg",
	"ds_store_2addr_stride64", "ds_write2st64", "ds_store_2addr", "ds_write2", "ds_store", "ds_write",
	"_atomic_swap_b", "_atomic_wrxchg_b", "_atomic_cmpswap_b", "_atomic_cmpst_b",
)
